use catraca::*;

fn a_store_in_place_of_a_claim(limiter: Limiter<Budget>, other: Limiter<Budget>) {
    let _ = all((limiter, &other)).try_acquire(); // error: is not a claim: write `&limiter`
}

fn a_table_with_no_key(table: Keyed<u8, Budget>, other: Limiter<Budget>) {
    let _ = all((&other, &table)).check(); // error: `table.key(..)`
}

fn some_labels(limiter: Limiter<Budget>, other: Limiter<Budget>) {
    let _ = all((limiter.label("plan"), &other)).try_acquire(); // error: give every member of this `all` a `.label(..)`
}

fn a_key_by_value(table: Keyed<String, Budget>, name: String) {
    let _ = table.key(name); // error: pass a reference to the key, as in `key(&name)`
}

fn a_shared_claim_that_is_not_waited_for(one: Shared<Limiter<Budget>>, table: Shared<Keyed<u8, Budget>>, local: Limiter<Budget>) {
    let _ = one.try_acquire(); // error: write `.decide().await`
    let _ = table.key(1).try_acquire(); // error: write `.decide().await`
    let _ = table.key(1).label("plan").try_acquire(); // error: write `.decide().await`
    let _ = all((&local, Some(table.key(1)))).try_acquire(); // error: write `.decide().await`
}

fn a_reason_may_be_added(reason: Reason) {
    use Reason::*;
    let (Rate | Window | InFlight | Paused | Budget | TooLarge | TableFull) = reason; // error: refutable pattern
}

fn main() {}
