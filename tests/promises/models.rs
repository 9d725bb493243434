//! Every rule and store against its plain model.

use proptest::collection::vec;
use proptest::prelude::*;

use crate::model::{combined, grid, rate_text, timeline};
use crate::seeded;

proptest! {
    #![proptest_config(seeded(250))]

    #[test]
    fn a_bucket_matches_its_model(timeline: timeline::Timeline) {
        timeline::gcra(&timeline);
    }

    #[test]
    fn a_window_matches_its_model(timeline: timeline::Timeline) {
        timeline::window(&timeline);
    }

    #[test]
    fn an_in_flight_cap_matches_its_model(timeline: timeline::Timeline) {
        timeline::in_flight(&timeline);
    }

    #[test]
    fn a_breaker_matches_its_model(timeline: timeline::Timeline) {
        timeline::breaker(&timeline);
    }

    #[test]
    fn a_budget_matches_its_model(timeline: timeline::Timeline) {
        timeline::budget(&timeline);
    }

    #[test]
    fn a_ratio_breaker_matches_its_model(timeline: timeline::Timeline) {
        timeline::ratio_breaker(&timeline);
    }

    #[test]
    fn an_adaptive_cap_matches_its_model(timeline: timeline::Timeline) {
        timeline::adaptive(&timeline);
    }

    #[test]
    fn a_cycle_matches_its_model(timeline: timeline::Timeline) {
        timeline::cycle(&timeline);
    }

    #[test]
    fn a_sliding_window_matches_its_model(timeline: timeline::Timeline) {
        timeline::sliding(&timeline);
    }

    #[test]
    fn a_table_matches_a_model_for_each_key(timeline: timeline::Timeline) {
        timeline::keyed(&timeline);
    }

    #[test]
    fn all_and_partitions_match_their_members_models(timeline: combined::Timeline) {
        combined::all_and_partitions(&timeline);
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_bucket_at_any_rate_stays_within_4_ns_of_exact(timeline: grid::Timeline) {
        grid::gcra(&timeline);
    }

    #[test]
    fn a_rate_reads_the_same_in_any_case_and_spacing(bytes in vec(any::<u8>(), 128)) {
        rate_text::rate(&bytes);
    }

    #[test]
    #[cfg(feature = "backoff")]
    fn retry_after_reads_every_form_of_date(bytes in vec(any::<u8>(), 48)) {
        crate::model::retry_after::retry_after(&bytes);
    }

    #[test]
    #[cfg(feature = "tower")]
    fn a_client_cannot_choose_its_address(bytes in vec(any::<u8>(), 48)) {
        crate::model::forwarded::forwarded(&bytes);
    }
}
