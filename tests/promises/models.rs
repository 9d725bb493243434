//! Every rule and store against its plain model.

use proptest::collection::vec;
use proptest::prelude::*;

use crate::model::{combined, grid, rate_text, timeline};
use crate::seeded;

macro_rules! matches_its_model {
    ($($(#[$gate:meta])? $name:ident: $timeline:path, $cases:literal cases of $bytes:literal bytes;)+) => {$(
        $(#[$gate])?
        proptest! {
            #![proptest_config(seeded($cases))]
            #[test]
            fn $name(bytes in vec(any::<u8>(), $bytes).no_shrink()) {
                $timeline(&bytes);
            }
        }
    )+};
}

matches_its_model! {
    a_bucket_matches_its_model: timeline::gcra, 300 cases of 800 bytes;
    a_bucket_at_any_rate_stays_within_4_ns_of_exact: grid::gcra, 400 cases of 500 bytes;
    a_window_matches_its_model: timeline::window, 400 cases of 800 bytes;
    an_in_flight_cap_matches_its_model: timeline::in_flight, 100 cases of 800 bytes;
    a_breaker_matches_its_model: timeline::breaker, 300 cases of 800 bytes;
    a_budget_matches_its_model: timeline::budget, 100 cases of 800 bytes;
    a_table_matches_a_model_for_each_key: timeline::keyed, 150 cases of 2_500 bytes;
    all_and_partitions_match_their_members_models: combined::all_and_partitions, 150 cases of 1_500 bytes;
    a_rate_reads_the_same_in_any_case_and_spacing: rate_text::rate, 500 cases of 64 bytes;
    #[cfg(feature = "backoff")]
    retry_after_reads_every_form_of_date: crate::model::retry_after::retry_after, 500 cases of 32 bytes;
    #[cfg(feature = "tower")]
    a_client_cannot_choose_its_address: crate::model::forwarded::forwarded, 500 cases of 48 bytes;
}
