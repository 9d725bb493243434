//! Paced iterators and streams, and throttled readers and writers.

use std::io::{ErrorKind, Read, Write};

use catraca::*;

/// It moves at most seven bytes a call, and fails every third.
struct Trickle(u32);

impl Trickle {
    fn moved(&mut self, bytes: usize) -> std::io::Result<usize> {
        self.0 += 1;
        if self.0.is_multiple_of(3) { Err(ErrorKind::Interrupted.into()) } else { Ok(bytes.min(7)) }
    }
}

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.moved(buffer.len())
    }
}

impl Write for Trickle {
    fn write(&mut self, buffer: &[u8]) -> std::io::Result<usize> {
        self.moved(buffer.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

#[test]
fn an_iterator_takes_one_claim_an_item_and_holds_its_slot_until_the_next() {
    let (plan, busy) = (Limiter::new(Budget::new(3)), Limiter::new(InFlight::new(1)));
    let items: Vec<_> =
        (0..3).paced(all((&plan, &busy))).map(|item| (item, plan.spent(), busy.remaining())).collect();
    assert_eq!((items, busy.remaining()), (vec![(0, 1, 0), (1, 2, 0), (2, 3, 0)], 1));
    let unsent = (7..9).try_paced(&plan).map(|item| item.unwrap_err().item);
    assert_eq!(unsent.collect::<Vec<_>>(), [7, 8]);
}

#[test]
#[should_panic(expected = "`try_paced` would report: waiting cannot help: not enough budget")]
fn a_paced_iterator_never_ends_early_in_silence() {
    let _ = (0..2).paced(&Limiter::new(Budget::new(1))).count();
}

#[test]
fn only_the_bytes_that_moved_are_charged_and_a_budget_is_used_to_its_last() {
    let (plan, window) =
        (Limiter::new(Budget::new(250)), Limiter::new(SlidingWindow::new(Rate::per_day(999))));
    let mut file = Throttled::new(Trickle(0), all((&plan, &window)));
    file.write_all(&[0; 100]).and(file.read_exact(&mut [0; 100])).unwrap();
    assert_eq!((plan.spent(), window.remaining()), (200, 799));
    let mut rest = Vec::new();
    assert_eq!((file.read_to_end(&mut rest).unwrap_err().kind(), rest.len()), (ErrorKind::QuotaExceeded, 50));
    assert!(file.write(b"many bytes").unwrap_err().to_string().contains("not enough budget"));
    assert_eq!((file.write(b"").unwrap(), plan.spent()), (0, 250));
}

#[test]
fn a_buffer_larger_than_the_burst_is_no_error_and_keeps_to_the_rate() {
    let (bytes, start) =
        (Limiter::new(Gcra::new(Rate::per_second(1_000_000), 1_000)), DefaultClock.now_nanos());
    let (text, mut copy) = ((0..20_000).map(|at| at as u8).collect::<Vec<_>>(), Vec::new());
    std::io::copy(&mut Throttled::new(&text[..], &bytes), &mut Throttled::new(&mut copy, &bytes)).unwrap();
    assert!(copy == text && DefaultClock.now_nanos() - start >= 37_000_000);
}

#[test]
fn a_size_hint_and_a_flush_reach_what_is_wrapped() {
    let plan = Limiter::new(Budget::new(100));
    assert_eq!((0..5).paced(&plan).size_hint(), (5, Some(5)));
    let mut file = Throttled::new(std::io::BufWriter::new(Vec::new()), all((&plan, &plan)));
    assert_eq!((file.write(&[7; 100]).unwrap(), file.flush().unwrap()), (50, ()));
    assert_eq!(file.get_ref().get_ref().len(), 50);
}

#[cfg(feature = "tokio")]
mod on_tokio {
    use std::sync::Arc;

    use catraca::*;
    use futures_util::{StreamExt, stream};
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
    use tokio::time::{Instant, timeout};

    use crate::{MILLI, SECOND};

    fn bucket(per_second: u64, burst: u64) -> Arc<Limiter<Gcra, TokioClock>> {
        Arc::new(Limiter::with_clock(Gcra::new(Rate::per_second(per_second), burst), TokioClock::new()))
    }

    #[tokio::test(start_paused = true)]
    async fn a_stream_gives_every_item_in_order_at_the_rate_and_does_not_wait_to_end() {
        let (sends, start) = (bucket(10, 1), Instant::now());
        let items = tokio::spawn(stream::iter(0..21).paced(sends.owned()).collect::<Vec<_>>());
        assert_eq!((items.await.unwrap(), start.elapsed()), ((0..21).collect(), 2 * SECOND));
        let plan = Limiter::new(Budget::new(1));
        let results = stream::iter(0..2).try_paced(&plan).map(|item| item.map_err(|unsent| unsent.item));
        assert_eq!(results.collect::<Vec<_>>().await, [Ok(0), Err(1)]);
    }

    #[tokio::test]
    async fn paced_streams_and_throttled_copies_on_static_limits_can_be_spawned() {
        static FAST: Limiter<Gcra> = Limiter::new(Gcra::new(Rate::per_second(1_000_000), 999));
        static PLAN: Limiter<Budget> = Limiter::new(Budget::new(999));
        let task = tokio::spawn(async {
            let items =
                stream::iter(0..5).paced(&FAST).map(std::future::ready).buffer_unordered(2).count().await;
            let both = stream::iter(0..5).paced(all((&FAST, &PLAN))).collect::<Vec<_>>().await.len();
            let mut reader = Throttled::new(&[7; 9][..], all((FAST.label("fast"), PLAN.label("plan"))));
            (items, both, tokio::io::copy(&mut reader, &mut tokio::io::sink()).await.unwrap())
        });
        assert_eq!(task.await.unwrap(), (5, 5, 9));
    }

    #[tokio::test(start_paused = true)]
    async fn each_connection_keeps_to_its_own_cap_and_all_to_the_one_they_share() {
        for (connections, seconds) in [(1, 10), (8, 20)] {
            let (everyone, start) = (bucket(40_000, 1_000), Instant::now());
            let (_silent, idle) = duplex(9);
            let mut idle = Throttled::new(idle, everyone.owned());
            tokio::spawn(async move { idle.read(&mut [0; 999]).await });
            let download = |_| {
                let (mut near, far) = duplex(3_000);
                let mut far = Throttled::new(far, all((bucket(10_000, 2_000).owned(), everyone.owned())));
                tokio::spawn(async move { far.write_all(&[7; 100_000]).await.and(far.shutdown().await) });
                async move { (near.read_to_end(&mut Vec::new()).await.unwrap(), start.elapsed()) }
            };
            for (bytes, time) in futures_util::future::join_all((0..connections).map(download)).await {
                assert!(
                    bytes == 100_000 && time.abs_diff(seconds * SECOND) < 300 * MILLI * seconds / 10,
                    "{time:?}"
                );
            }
        }
    }

    #[tokio::test]
    async fn a_write_fails_once_a_budget_is_spent_to_its_last_byte() {
        let (plan, mut copy) = (Limiter::new(Budget::new(101)), Vec::new());
        let written = Throttled::new(&mut copy, all((&plan, &plan))).write_all(&[7; 999]).await;
        assert_eq!((written.unwrap_err().kind(), copy.len()), (std::io::ErrorKind::QuotaExceeded, 50));
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_takes_what_a_window_has_left_or_waits_for_all_of_the_next() {
        let (window, start) =
            (Limiter::with_clock(FixedWindow::new(Rate::per_second(10)), TokioClock::new()), Instant::now());
        let mut file = Throttled::new(tokio::io::sink(), &window);
        for (bytes, written) in [(7, (7, 0)), (99, (3, 0)), (99, (10, 1))] {
            assert_eq!((file.write(&[0; 99][..bytes]).await.unwrap(), start.elapsed().as_secs()), written);
        }
    }

    #[tokio::test]
    async fn a_flush_and_a_shutdown_reach_the_writer() {
        let plan = Limiter::new(Budget::new(9));
        let mut file = Throttled::new(tokio::io::BufWriter::new(Vec::new()), &plan);
        file.write_all(b"a").await.and(file.flush().await).unwrap();
        assert_eq!(file.get_ref().get_ref(), b"a");
        file.write_all(b"b").await.and(file.shutdown().await).unwrap();
        assert_eq!(file.get_ref().get_ref(), b"ab");
    }

    #[tokio::test(start_paused = true)]
    async fn a_streams_size_counts_the_item_that_it_is_waiting_with() {
        let mut items = Box::pin(stream::iter(0..5).paced(bucket(1, 1).owned()));
        assert_eq!((items.next().await, timeout(MILLI, items.next()).await.ok()), (Some(0), None));
        assert_eq!(futures_util::Stream::size_hint(&items), (4, Some(4)));
        assert!(
            format!("{:?}", stream::iter(0..5).try_paced(bucket(1, 1).owned())).contains("TryPacedStream")
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_read_that_is_pending_or_given_up_leaves_nothing_charged_or_held() {
        let bytes = bucket(100, 100);
        let (mut near, far) = duplex(999);
        let (mut far, mut buffer) = (Throttled::new(far, &bytes), [0; 4_096]);
        assert!(timeout(MILLI, far.read(&mut buffer)).await.is_err() && bytes.remaining() == 100);
        near.write_all(&[1; 130]).await.unwrap();
        assert_eq!(far.read(&mut buffer).await.unwrap(), 100);
        assert!(timeout(SECOND / 2, far.read(&mut buffer)).await.is_err());
        assert_eq!((far.read(&mut buffer).await.unwrap(), bytes.remaining()), (30, 70));
        assert!(timeout(MILLI, far.read(&mut buffer)).await.is_err());
        drop(far);
        assert!(bytes.acquire_timeout(std::time::Duration::ZERO).await.is_ok());
    }
}
