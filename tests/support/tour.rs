//! One program, for either backend.

use std::time::Duration;

use catraca::*;

static BUSY: Limiter<InFlight> = Limiter::new(InFlight::new(200));

pub async fn tour(place: String) -> Result<(), Box<dyn core::error::Error + Send + Sync>> {
    let backend = Backend::open(&place)?;
    backend.ready().await?;

    let sends: Shared<Keyed<(String, u64), Gcra>> = Keyed::new(Gcra::new(Rate::per_hour(64), 64), 1_000)
        .shared("sends", &backend)
        .on_failure(OnFailure::Local);
    let plan = Keyed::<String, Budget>::new(Budget::new(10_000), 1_000).shared("plan", &backend);
    let upstream = Limiter::new(Breaker::new(20, Duration::from_secs(60))).shared("upstream", &backend);

    let claim = all((
        sends.key(("acme", 5511)).label("sends"),
        plan.key("acme").cost(3).rule(Budget::new(20_000)).label("plan"),
        upstream.label("upstream"),
        BUSY.label("busy"),
    ));
    let (_, volume, attempt, _slot) = claim.decide().await?;
    assert_eq!(plan.key("acme").spent().await?, 3);
    volume.refund();
    attempt.success();
    assert_eq!(plan.key("acme").spent().await?, 0);
    assert_eq!((sends.key(("acme", 5511)).remaining().await?, claim.remaining_shared().await?), (63, 63));

    // The provider's breaker is one for all tenants, whatever scopes it is joined with.
    upstream.trip().await?;
    let other = all((plan.key("other").label("plan"), upstream.label("upstream")));
    for denied in [other.check_shared().await.err(), other.decide().await.err(), claim.decide().await.err()] {
        assert_eq!(
            denied.and_then(|denied| denied.refusal()).map(|refusal| refusal.label()),
            Some("upstream")
        );
    }
    assert_eq!((plan.key("other").spent().await?, BUSY.remaining()), (0, 199));

    plan.set_rule(Budget::new(5));
    plan.key("acme").set_spent(5).await?;
    assert!(plan.key("acme").check().await.is_err() && plan.key("acme").decide().await.is_err());
    plan.key("acme").reset().await?;
    plan.key("acme").cost(5).decide().await?;
    Ok(backend.flush().await?)
}
