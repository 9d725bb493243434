//! Shared limits on the memory backend.

#[path = "../support/tour.rs"]
mod tour;

use catraca::*;

use crate::policies::now;

#[test]
fn the_tour_runs_on_memory_with_no_runtime() {
    now(tour::tour(" Memory\n".into())).unwrap();
}

#[test]
fn a_name_or_a_place_that_cannot_be_used_is_an_error_that_says_what_can() {
    for name in ["", "a:b", "{a}", &"a".repeat(65)] {
        let error = Limiter::new(Budget::new(1)).try_shared(name, &Backend::memory()).unwrap_err();
        assert!(error.to_string().contains("1 to 64 ASCII"), "{name}");
    }
    for place in ["", "memroy", "localhost:6379", "http://localhost", "redis+sentinel://localhost"] {
        assert!(Backend::open(place).unwrap_err().to_string().contains("must be `memory`"), "{place}");
    }
}

#[test]
fn a_local_claim_has_decide_too() {
    let plan = Limiter::new(Budget::new(1));
    assert!(now(plan.decide()).is_ok());
    assert_eq!(now(plan.decide()).unwrap_err().refusal(), plan.check().err());
}

#[test]
fn importing_everything_hides_no_method_of_text_or_bytes() {
    let (text, bytes) = (String::from("ana,bia"), b"ana,bia".to_vec());
    assert_eq!(text.split(',').next(), Some("ana"));
    assert_eq!(bytes.split(|byte| *byte == b',').count(), 2);
}
