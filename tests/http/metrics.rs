use std::time::Duration;

use axum::extract::Request;
use catraca::*;
use metrics_exporter_prometheus::PrometheusBuilder;

use crate::http_server::{Server, TWICE, routes};

/// The runtime has this one thread, so a recorder for the thread sees the server too.
#[tokio::test]
async fn decisions_tables_and_waits_are_recorded_and_no_key_is() {
    static BUSY: Limiter<InFlight> = Limiter::new(InFlight::new(9));
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let table = std::sync::Arc::new(Keyed::<Vec<u8>, _>::new(TWICE, 50_000));
    (0..24_999_u32).for_each(|key| drop(table.key(&key.to_be_bytes()[..]).try_acquire()));
    let claim = move |request: &Request| {
        all((table.owned().key(request.headers()["key"].as_bytes()).label("calls"), BUSY.label("busy")))
    };
    let server = Server::start(routes().layer(LimitLayer::new(claim).metrics("api"))).await;
    assert_eq!(server.statuses("key", &[&["secret"][..]; 3]).await, [200, 200, 429]);
    let _held = BUSY.cost(9).try_acquire().unwrap();
    assert!(BUSY.wait_timeout(Duration::from_millis(5)).is_err());

    let page = recorder.handle().render().replace("catraca_rate_limiting_", "");
    let figure = |name: &str| -> f64 {
        page.lines().find_map(|line| line.strip_prefix(name)).expect(&page).trim().parse().unwrap()
    };
    assert_eq!(figure(r#"requests{policy="api",result="acquired"}"#), 2.0);
    assert_eq!(figure(r#"requests{policy="api",limit="calls",result="window"}"#), 1.0);
    assert!((0.45..0.55).contains(&figure(r#"table_utilization{policy="api",limit="calls"}"#)), "{page}");
    assert_eq!((figure("queued_requests"), figure("request_time_in_queue_count")), (0.0, 1.0));
    assert!(!page.contains("secret"));
}

#[tokio::test]
async fn a_tables_utilization_is_its_wholes_live_keys_over_its_capacity_and_a_limiter_has_none() {
    static CALLS: Limiter<FixedWindow> = Limiter::new(TWICE);
    static PORTS: store::Partition<StaticKeyed<u8, InFlight, 20>> =
        StaticKeyed::<_, InFlight, 20>::new(InFlight::new(2), Seed::new(1)).partition(Share::percent(50));
    let recorder = PrometheusBuilder::new().build_recorder();
    let _recording = metrics::set_default_local_recorder(&recorder);
    let _held: Vec<_> = (1..5).map(|port| PORTS.whole().key(port).try_acquire()).collect();
    let claim = |_: &Request| all((CALLS.label("calls"), PORTS.part().key(0).label("ports")));
    Server::start(routes().layer(LimitLayer::new(claim).metrics("api"))).await.get("/", &[]).await;

    let page = recorder.handle().render();
    let shares: Vec<_> = page.lines().filter_map(|line| line.split_once("table_utilization{")).collect();
    assert_eq!(
        shares,
        [(
            "catraca_rate_limiting_",
            r#"catraca_rate_limiting_policy="api",catraca_rate_limiting_limit="ports"} 0.25"#
        )]
    );
}
