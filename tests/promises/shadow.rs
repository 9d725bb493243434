//! A limit that is only being tried.

use std::cell::RefCell;

use catraca::*;

use crate::{MINUTE, passes};

#[test]
fn a_shadow_admits_as_the_limit_would_and_passes_the_rest_uncharged() {
    let route = Limiter::with_clock(FixedWindow::new(Rate::per_minute(3)), ManualClock::new());
    let (plan, busy, told) =
        (Limiter::new(Budget::new(9)), Limiter::new(InFlight::new(1)), RefCell::new(Vec::new()));
    let tried =
        all((plan.label("plan"), route.label("route"))).shadow(|refusal| told.borrow_mut().push(refusal));
    assert_eq!((passes(tried, 5), plan.spent()), (5, 3));
    let refusal = Refusal::new(Reason::Window, Some(MINUTE)).with_index(1).with_label("route");
    assert_eq!(told.take(), [refusal; 2]);

    assert_eq!((tried.check(), tried.remaining(), tried.status().limit), (Ok(()), u64::MAX, u64::MAX));
    let _slot = busy.try_acquire().unwrap();
    assert_eq!(all((tried, busy.label("busy"))).try_acquire().unwrap_err().label(), "busy");
    assert_eq!(told.take(), [], "neither a check nor a request that is refused anyway is reported");
    assert!(tried.wait().unwrap().is_none());
}

#[test]
fn a_shadows_permit_is_the_limits_own() {
    let (busy, plan) = (Limiter::new(InFlight::new(1)), Limiter::new(Budget::new(9)));
    let [first, second] = [0; 2].map(|_| busy.shadow(drop).try_acquire().unwrap());
    assert!(first.is_some() && second.is_none() && busy.remaining() == 0);
    drop(first);
    plan.cost(5).shadow(drop).try_acquire().unwrap().settle(2);
    assert_eq!((busy.remaining(), plan.spent()), (1, 2));
}
