//! The rules' promises, between servers.

use catraca::*;
use futures_util::future::join_all;

use crate::{
    BUSY, HOUR, MILLI, ONCE, PLAN, Server, connect, limiter, passes, refusal, table, tour::tour, until,
};

/// In a task, which must be `Send` though the claims have `&str` labels.
#[tokio::test(flavor = "multi_thread")]
async fn the_tour_runs_on_one_server_and_on_a_cluster() {
    for server in [&Server::start(), &Server::cluster(3, false)[0]] {
        tokio::spawn(tour(server.url())).await.unwrap().unwrap();
    }
}

#[test]
fn a_backend_that_is_opened_with_no_runtime_brings_its_own() {
    struct Unpark(std::thread::Thread);
    impl std::task::Wake for Unpark {
        fn wake(self: std::sync::Arc<Self>) {
            self.0.unpark();
        }
    }
    let (server, waker) = (Server::start(), std::sync::Arc::new(Unpark(std::thread::current())).into());
    let mut tour = Box::pin(tour(server.url()));
    loop {
        match tour.as_mut().poll(&mut std::task::Context::from_waker(&waker)) {
            std::task::Poll::Ready(result) => return result.unwrap(),
            std::task::Poll::Pending => std::thread::park(),
        }
    }
}

#[tokio::test]
async fn two_servers_with_different_rules_admit_no_more_than_their_two_bursts() {
    let server = Server::start();
    let backends = [connect(&server).await, connect(&server).await];
    let rules = [100, 200].map(|count| Gcra::new(Rate::per_day(count), 20));
    let limits = backends.map(|backend| limiter(rules[0], &backend));
    let mut admitted = 0;
    for (limit, rule) in limits.iter().zip(rules).cycle().take(1_000) {
        admitted += u32::from(passes(limit.rule(rule)).await);
    }
    assert!((20..=40).contains(&admitted), "{admitted}");
}

#[tokio::test]
async fn a_limit_named_twice_is_asked_for_the_sum() {
    let server = Server::start();
    let limit = limiter(Gcra::new(Rate::per_hour(1), 5), &connect(&server).await);
    let twice = |cost| all((limit.cost(cost), limit.cost(cost)));
    assert_eq!(twice(3).check_shared().await.unwrap_err().refusal(), Some(refusal(twice(3)).await));
    assert!(refusal(twice(3)).await.reason() == Reason::TooLarge && server.keys().is_empty());
    assert!(passes(twice(2)).await && passes(&limit).await && !passes(&limit).await);
    assert_eq!(refusal(twice(2)).await.wait().unwrap().as_secs().div_ceil(3_600), 4);
    assert_eq!(refusal(twice(3)).await.reason(), Reason::TooLarge);
    let many = all_of::<257, _>([limit.cost(1); 257]).unwrap();
    assert!(many.check_shared().await.unwrap_err().to_string().contains("more than 256"));
}

#[tokio::test]
async fn limits_of_any_scopes_on_one_server_are_one_call() {
    let server = Server::start();
    let backend = connect(&server).await;
    let (plans, once) = (table::<u8, _>(PLAN, "plan", &backend), limiter(ONCE, &backend));
    assert!(passes(all((plans.key(1), plans.key(2), &once))).await);
    assert_eq!(server.calls(), 1);
}

#[tokio::test]
async fn set_rule_changes_this_servers_rule_and_leaves_what_is_stored() {
    let server = Server::start();
    let hourly = Gcra::new(Rate::per_hour(1), 1);
    let (here, there) = (limiter(hourly, &connect(&server).await), limiter(hourly, &connect(&server).await));
    assert!(passes(&here).await);
    here.set_rule(Gcra::new(Rate::per_second(100), 100));
    assert_eq!((here.current_rule().burst(), there.current_rule().burst()), (100, 1));
    assert!(refusal(&here).await.wait().unwrap().as_secs() > 3_000);
    there.reset().await.unwrap();
    until(async || passes(here.cost(100)).await).await;
}

#[tokio::test]
async fn a_status_is_what_redis_last_said_and_makes_no_call() {
    let server = Server::start();
    let backends = [connect(&server).await, connect(&server).await];
    let [here, there] = backends.each_ref().map(|backend| (limiter(PLAN, backend), limiter(BUSY, backend)));
    let _held = all((there.0.cost(3), &there.1)).decide().await.unwrap();
    let claim = all((here.0.label("plan"), here.1.label("busy")));
    assert_eq!(claim.status().remaining, 2, "nothing has been heard yet");
    let _slot = claim.decide().await.unwrap();
    let mut members = Vec::new();
    claim.each_status(|label, status| members.push((label, status.remaining)));
    assert_eq!(
        (members, claim.status(), server.calls()),
        (vec![("plan", 1), ("busy", 0)], Status::new(2, 0, None), 2)
    );
}

#[tokio::test]
async fn settlements_and_debts_reach_the_other_servers() {
    let server = Server::start();
    let backends = [connect(&server).await, connect(&server).await];
    let [here, there] = backends.each_ref().map(|backend| limiter(Budget::new(100), backend));
    here.cost(40).decide().await.unwrap().settle(5);
    here.cost(0).decide().await.unwrap().settle(20);
    here.cost(1).decide().await.unwrap().settle(35);
    backends[0].flush().await.unwrap();
    let (granted, permit) = there.decide_up_to(1_000).await.unwrap();
    assert_eq!(granted, 40);
    permit.settle(10);
    there.cost(u64::MAX).charge().unwrap();
    assert_eq!((there.remaining().await.unwrap(), here.spent().await.unwrap()), (0, 17_000_000_000_000));
    assert_eq!(here.decide_up_to(9).await.unwrap_err().refusal().unwrap().reason(), Reason::Budget);
}

#[tokio::test]
async fn a_shadow_that_redis_refuses_passes_and_leaves_nothing_held() {
    let server = Server::start();
    let (backend, other) = (connect(&server).await, connect(&server).await);
    let (once, busy, plan) = (limiter(ONCE, &backend), limiter(BUSY, &backend), limiter(PLAN, &backend));
    let (local, told) = (Limiter::new(PLAN), std::sync::Mutex::new(Vec::new()));
    assert!(passes(&limiter(ONCE, &other)).await);
    // First Redis refuses, and then this server's memory of that.
    for spent in 1..=2 {
        let tried = all((&local, &busy, &once)).shadow(|refusal| told.lock().unwrap().push(refusal.index()));
        let (permits, _) = all((tried, &plan)).decide().await.unwrap();
        assert!(permits.is_none() && local.spent() == 0 && plan.spent().await.unwrap() == spent);
    }
    assert_eq!((busy.remaining().await.unwrap(), told.into_inner().unwrap()), (2, vec![2, 2]));
}

#[tokio::test]
async fn a_shadow_passes_while_redis_is_down() {
    let backend = Backend::open(&Server::start().url()).unwrap();
    let (once, told) = (limiter(ONCE, &backend), crate::hook(&backend));
    assert!(
        passes(once.shadow(|_| panic!("a failure is no refusal"))).await && !told.lock().unwrap().is_empty()
    );
}

#[tokio::test]
async fn after_a_pause_one_of_a_thousand_racers_on_two_servers_passes() {
    let server = Server::start();
    let backends = [connect(&server).await, connect(&server).await];
    let breakers =
        backends.each_ref().map(|backend| limiter(Breaker::new(5, crate::HOUR).probes(1), backend));
    let race = async || {
        let racers = breakers.iter().cycle().take(1_000).map(Decide::decide);
        join_all(racers).await.into_iter().filter_map(Result::ok).collect::<Vec<_>>()
    };
    breakers[0].trip_for(crate::MILLI).await.unwrap();
    until(async || breakers[1].check().await.is_ok()).await;
    for has_succeeded in [false, true] {
        let [probe] = race().await.try_into().unwrap();
        if has_succeeded {
            probe.success()
        } else {
            drop(probe)
        }
        until(async || breakers[0].check().await.is_ok() && breakers[1].check().await.is_ok()).await;
    }
    assert_eq!(race().await.len(), 1_000);
}

#[tokio::test]
async fn what_is_remembered_of_a_cycle_ends_at_midnight_and_of_a_breaker_keeps_its_run() {
    let server = Server::start();
    let backends = [connect(&server).await, connect(&server).await];
    let (plan, local) = (limiter(Cycle::daily(9), &backends[0]), Limiter::new(Cycle::daily(9)));
    assert!(passes(all((&plan, &local))).await);
    let [here, on_redis] = [local.status(), plan.status()].map(|status| status.reset.unwrap().as_secs());
    assert!(here.abs_diff(on_redis) < 60 || here.min(on_redis) < 60, "{here} {on_redis}");

    let rule = Breaker::new(3, MILLI).doubling(HOUR);
    let [here, there] = backends.each_ref().map(|backend| table::<u8, _>(rule, "breaker", backend));
    there.key(1).trip().await.unwrap();
    until(async || passes(there.key(1)).await).await;
    here.key(1).remaining().await.unwrap();
    assert_eq!(here.key(1).status().debt, 3);
}

#[tokio::test]
async fn a_cost_above_an_adaptive_caps_remembered_size_passes_if_another_server_has_grown_it() {
    let server = Server::start();
    let backends = [connect(&server).await, connect(&server).await];
    let [here, there] = backends.each_ref().map(|backend| limiter(Adaptive::new(2, 8), backend));
    there.cost(2).decide().await.unwrap().success();
    backends[1].flush().await.unwrap();
    assert!(passes(here.cost(4)).await);
}

#[tokio::test]
async fn a_closed_breakers_permit_that_is_dropped_makes_no_call() {
    let server = Server::start();
    let backend = connect(&server).await;
    let streak = limiter(Breaker::new(3, HOUR), &backend);
    let ratio = limiter(RatioBreaker::new(Share::percent(50), 20, HOUR), &backend);
    let attempts = all((&streak, &ratio)).decide().await.unwrap();
    let calls = server.calls();
    drop(attempts);
    backend.flush().await.unwrap();
    assert_eq!(server.calls(), calls);
}
