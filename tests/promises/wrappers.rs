//! Each form of a claim does what the limiter inside it does.

use std::sync::Arc;

use catraca::*;

/// `claim` is one unit of `plan`, which is fresh.
fn stands_for(plan: &Limiter<Budget>, claim: impl Claim) {
    assert!(claim.charge().is_ok() && claim.check().is_ok());
    assert_eq!((plan.spent(), claim.remaining(), claim.status()), (1, 2, Status::new(3, 2, None)));
    let (units, permit) = claim.try_acquire_up_to(9).ok().unwrap();
    assert!(units == 2 && claim.check().is_err());
    permit.refund();
    assert_eq!(plan.spent(), 1);
    plan.reset();
}

#[test]
fn references_labels_options_and_lists_pass_on_every_verb() {
    let plan = Arc::new(Limiter::new(Budget::new(3)));
    let claim = plan.cost(1);
    stands_for(&plan, &*plan);
    stands_for(&plan, &plan);
    stands_for(&plan, claim.label("plan"));
    stands_for(&plan, &claim.label("plan"));
    stands_for(&plan, Some(claim));
    stands_for(&plan, all((claim,)));
    stands_for(&plan, all_of::<2, _>([claim]).unwrap());
}

#[test]
fn a_label_needs_no_trait_and_a_shadow_counts_a_debt() {
    let plan = Limiter::new(Budget::new(3));
    assert_eq!(plan.cost(4).label("plan").check().unwrap_err().label(), "plan");
    assert_eq!(plan.label("plan").remaining(), 3);
    plan.cost(5).shadow(drop).charge().unwrap();
    assert_eq!(plan.spent(), 5);
}

#[test]
fn a_lists_permits_can_be_taken_out_one_by_one() {
    let plan = Limiter::new(Budget::new(9));
    let mut permits = all_of::<4, _>([1, 2, 4].map(|cost| plan.cost(cost))).unwrap().try_acquire().unwrap();
    permits.pop().refund();
    let spent: Vec<_> = permits.into_iter().map(|permit| (permit.refund(), plan.spent()).1).collect();
    assert_eq!(spent, [2, 0]);
}

#[test]
fn a_stores_state_and_a_claims_member_have_a_debug_form() {
    let plan = Limiter::new(Budget::new(3));
    assert_eq!(format!("{:?}", store::Plain::parts(&plan).0), "State { rule: Budget { limit: 3 }, .. }");
    let mut shown = String::new();
    (&plan).statuses(&mut store::Pass::default(), &mut |(), member| shown = format!("{member:?}"));
    assert_eq!(shown, format!("Member {{ status: {:?}, .. }}", plan.status()));
}
