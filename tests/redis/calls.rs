//! How many times Redis is called.

use catraca::*;
use futures_util::future::join_all;

use crate::{BUSY, HOUR, ONCE, PLAN, Server, connect, failure, hook, limiter, passes, table, until};

#[tokio::test]
async fn shadows_go_in_their_requests_call_and_are_charged_only_with_it() {
    let server = Server::start();
    let [backend, other] = [connect(&server).await, connect(&server).await];
    let (once, plans) = (limiter(ONCE, &backend), table::<u64, _>(PLAN, "plan", &backend));
    let [spent, open] = [1, 2].map(|key| plans.key(key).shadow(|_| ()));
    assert!(passes(table::<u64, _>(PLAN, "plan", &other).key(1).cost(5)).await);
    let (first, _, second) = all((spent, &once, open)).decide().await.unwrap();
    backend.flush().await.unwrap();
    assert_eq!((first.is_some(), second.is_some(), server.calls()), (false, true, 2));

    // This server has not heard of the window, so it is Redis that refuses.
    assert!(!passes(all((open, &limiter(ONCE, &backend)))).await);
    backend.flush().await.unwrap();
    assert_eq!((server.calls(), plans.key(2).spent().await.unwrap()), (3, 1));
}

#[tokio::test]
async fn a_shadows_damaged_key_stops_no_request() {
    let server = Server::start();
    let backend = connect(&server).await;
    let (once, plan, told) = (limiter(ONCE, &backend), limiter(PLAN, &backend), hook(&backend));
    assert!(passes(&plan).await);
    server.run::<()>(&format!("SET {} nonsense", server.keys()[0]));
    assert!(passes(all((plan.shadow(|_| ()), &once))).await && !passes(&once).await);
    assert!(told.lock().unwrap()[0].to_string().contains("does not hold a limit"));
}

#[tokio::test]
async fn taking_as_much_as_there_is_is_one_call() {
    let server = Server::start();
    let backends = [connect(&server).await, connect(&server).await];
    let rule = Gcra::new(Rate::new(7, 24 * HOUR), 1_000);
    let [here, there] = backends.each_ref().map(|backend| limiter(rule, backend));
    assert!(passes(there.cost(322)).await);
    let (granted, permit) = here.decide_up_to(u64::MAX).await.unwrap();
    assert_eq!((granted, server.calls(), there.remaining().await.unwrap()), (678, 2, 0));
    permit.settle(78);
    assert_eq!(here.remaining().await.unwrap(), 600);

    let [here, there] = backends.each_ref().map(|backend| limiter(InFlight::new(10), backend));
    let (_three, (granted, slots)) =
        (there.cost(3).decide().await.unwrap(), here.decide_up_to(9).await.unwrap());
    assert_eq!((granted, there.remaining().await.unwrap()), (7, 0));
    drop(slots);
    assert_eq!(here.remaining().await.unwrap(), 7);
}

#[tokio::test]
async fn what_was_granted_to_a_caller_who_has_gone_is_all_given_back() {
    let server = Server::start();
    let backend = connect(&server).await;
    let plan = limiter(PLAN, &backend);
    let mut asking = Box::pin(plan.decide_up_to(9));
    assert!(futures_util::FutureExt::now_or_never(&mut asking).is_none());
    until(async || plan.spent().await.unwrap() == 5).await;
    drop(asking);
    assert_eq!(plan.spent().await.unwrap(), 0);
}

#[tokio::test]
async fn as_much_as_there_is_goes_by_on_failure_while_redis_is_down() {
    let mut server = Server::start();
    let backend = connect(&server).await;
    let plan = limiter(PLAN, &backend).on_failure(OnFailure::Local);
    assert!(passes(plan.cost(2)).await);
    server.kill();
    assert_eq!(plan.decide_up_to(9).await.unwrap().0, 3);
    assert_eq!(plan.decide_up_to(9).await.unwrap_err().refusal().unwrap().reason(), Reason::Budget);
}

#[tokio::test]
async fn decisions_that_are_waiting_share_calls_and_each_is_all_or_nothing() {
    let server = Server::start();
    let backend = connect(&server).await;
    let (plans, busy) = (table::<u64, _>(PLAN, "plan", &backend), table::<u64, _>(BUSY, "busy", &backend));
    let total = limiter(Budget::new(1_000), &backend);
    let claims =
        (0..320).map(|at| all((&total, plans.key(at % 7).cost(1 + at % 2), busy.key(at % 16))).decide());
    let decided = join_all(claims).await;
    assert!(server.calls() <= 20, "{}", server.calls());

    let (mut spent, mut held, mut passed) = ([0; 7], [0; 16], 0);
    for (at, decision) in decided.iter().enumerate() {
        let (plan, slots, cost) = (&mut spent[at % 7], &mut held[at % 16], 1 + at as u64 % 2);
        assert_eq!(decision.is_ok(), *plan + cost <= 5 && *slots < 2, "{at}");
        if decision.is_ok() {
            (*plan, *slots, passed) = (*plan + cost, *slots + 1, passed + 1);
        }
    }
    drop(decided);
    assert_eq!(total.spent().await.unwrap(), passed);
    assert_eq!(join_all((0..16).map(async |key| busy.key(key).remaining().await.unwrap())).await, [2; 16]);
}

#[tokio::test]
async fn a_damaged_key_fails_only_its_own_decision_of_a_call() {
    let server = Server::start();
    let backend = connect(&server).await;
    let (busy, plan) = (limiter(BUSY, &backend), limiter(PLAN, &backend));
    let _slot = busy.decide().await.unwrap();
    server.run::<()>(&format!("SET {} nonsense", server.keys()[0]));
    let (before, failure, after) = tokio::join!(passes(&plan), failure(all((&plan, &busy))), passes(&plan));
    assert!(before && after && failure.to_string().contains("does not hold a limit"), "{failure}");
    assert_eq!((server.calls(), plan.spent().await.unwrap()), (2, 2));
}

#[tokio::test]
async fn sliding_windows_in_one_call_each_get_their_own_past() {
    let server = Server::start();
    let backend = connect(&server).await;
    let windows = table::<u64, _>(SlidingWindow::new(Rate::per_hour(100)), "sliding", &backend);
    let plan = limiter(PLAN, &backend);
    let [one, two] = [1, 2].map(|key| windows.key(key));
    let mut bare = redis::Client::open(server.bare_url()).unwrap();
    let later = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() + 600_000;
    for (claim, units) in [(one, 20), (two, 45)] {
        let known = server.keys();
        assert!(passes(claim).await);
        let key = server.keys().into_iter().find(|key| !known.contains(key));
        redis::cmd("SET")
            .arg(key.unwrap())
            .arg(format!("{later} {units} {} 1", later + 300_000))
            .exec(&mut bare)
            .unwrap();
    }
    let left = tokio::join!(one.remaining(), plan.remaining(), two.remaining());
    assert_eq!(([left.0, left.1, left.2].map(Result::unwrap), server.calls()), ([79, 5, 54], 3));
}

#[tokio::test]
async fn a_window_that_is_charged_again_still_expires_at_its_end() {
    let server = Server::start();
    let window = limiter(FixedWindow::new(Rate::per_hour(5)), &connect(&server).await);
    assert!(passes(&window).await && passes(&window).await);
    let left: i64 = server.run(&format!("PTTL {}", server.keys()[0]));
    assert!((3_000_000..=3_600_001).contains(&left), "{left}");
}

#[tokio::test]
async fn a_cap_that_one_check_names_twice_is_asked_for_both() {
    let server = Server::start();
    let busy = limiter(BUSY, &connect(&server).await);
    assert!(all((&busy, &busy)).check_shared().await.is_ok());
    let _slot = busy.decide().await.unwrap();
    assert_eq!(
        all((&busy, &busy)).check_shared().await.unwrap_err().refusal().unwrap().reason(),
        Reason::InFlight
    );
}

#[tokio::test]
async fn a_crowd_on_one_limit_is_decided_one_by_one_and_each_gets_its_own_receipt() {
    let server = Server::start();
    let backend = connect(&server).await;
    let plan = limiter(Budget::new(20), &backend);
    let costs = [3, 3, 3, 3, 3, 3, 3, 3, 1, 1, 1];
    let decided = join_all(costs.map(|cost| plan.cost(cost).decide())).await;
    let passed: Vec<usize> = (0..costs.len()).filter(|at| decided[*at].is_ok()).collect();
    assert_eq!((passed, server.calls()), (vec![0, 1, 2, 3, 4, 5, 8, 9], 1));
    decided.into_iter().flatten().skip(1).for_each(Permit::refund);
    assert_eq!(plan.spent().await.unwrap(), 3);

    server.run::<()>(&format!("SET {} nonsense", server.keys()[0]));
    let (first, second, once) =
        tokio::join!(failure(&plan), failure(&plan), async { passes(&limiter(ONCE, &backend)).await });
    assert!(
        once && [first, second].iter().all(|failure| failure.to_string().contains("does not hold a limit"))
    );
}

#[tokio::test]
async fn plain_takes_that_share_a_call_are_each_all_or_nothing_whatever_its_size() {
    let server = Server::start();
    for width in [1, 6, 7, 239, 255] {
        let backend = connect(&server).await;
        let name = |what| format!("{what}-{width}");
        let plans = Keyed::<u64, _>::new(Budget::new(1 << 40), 1_000).shared(&name("plan"), &backend);
        let windows = table::<u64, _>(FixedWindow::new(Rate::per_hour(4)), &name("window"), &backend);
        // Each limit has a cost of its own, and so figures of its own.
        let claims = (0..32).map(|at| {
            let plans = (0..width).map(|key| plans.key(key).cost(1 + at * width + key));
            all((all_of::<255, _>(plans).unwrap(), windows.key(at % 3).cost(1 + at % 2))).decide()
        });
        let (mut used, mut spent) = ([0; 3], 0);
        for (at, decision) in (0..32).zip(join_all(claims).await) {
            let (used, cost) = (&mut used[at as usize % 3], 1 + at % 2);
            match decision {
                Ok(_) => (*used, spent) = (*used + cost, spent + (at + 1) * width),
                Err(denied) => assert!(*used + cost > 4 && denied.refusal().unwrap().index() == 1),
            }
        }
        assert_eq!((used, plans.key(width - 1).spent().await.unwrap()), ([4; 3], spent));
    }
}

#[tokio::test]
async fn a_plain_take_names_its_damaged_key_and_charges_no_other() {
    let server = Server::start();
    let backend = connect(&server).await;
    let (once, plan) = (limiter(ONCE, &backend), limiter(PLAN, &backend));
    let permit = once.decide().await.unwrap();
    let key = server.keys().remove(0);
    permit.refund();
    backend.flush().await.unwrap();
    server.run::<()>(&format!("SET {key} nonsense"));
    let both = || failure(all((&plan, &once)));
    let (first, passed, second) = tokio::join!(both(), passes(&plan), both());
    assert!(passed && [first, second].iter().all(|failure| failure.to_string().contains(&key)));
    assert_eq!(plan.spent().await.unwrap(), 1);
}

#[tokio::test]
async fn a_breaker_that_admits_writes_nothing() {
    let server = Server::start();
    let breaker = limiter(Breaker::new(3, HOUR), &connect(&server).await);
    let _attempt = breaker.decide().await.unwrap();
    let stats: String = server.run("INFO commandstats");
    assert!(!stats.contains("cmdstat_set") && !stats.contains("cmdstat_del"), "{stats}");
}
