//! [`Throttled`] on tokio.
//!
//! It waits for a portion, tries the reader or the writer once, and settles at once for what moved. So nothing stays
//! charged while a socket is idle, and nothing is buffered.

use core::pin::Pin;
use core::task::{Context, Poll, ready};
use core::time::Duration;
use std::boxed::Box;
use std::io;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::future::Timer;
use super::throttled::{Gate, portion, smaller};
use super::{Step, Throttled, Turn};
use crate::claim::{AnyClaim, Claim, Settle};

const READING: usize = 0;
const WRITING: usize = 1;

/// One direction's wait.
#[derive(Default)]
pub(super) struct Lane {
    /// What it is waiting for, or zero.
    cost: u64,
    turn: Turn,
    timer: Option<Pin<Box<Timer>>>,
}

impl<C: AnyClaim> Gate<C> {
    /// Lets `io` move up to so many bytes. It is told how many it may, and gives how many it did.
    fn poll_io(
        &mut self,
        (lane, bytes): (usize, usize),
        context: &mut Context<'_>,
        io: impl FnOnce(&mut Context<'_>, usize) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if bytes == 0 {
            return io(context, 0);
        }
        let Lane { cost, turn, timer } = &mut self.lanes[lane];
        let timer = timer.get_or_insert_with(|| Box::pin(Timer::new(Duration::MAX)));
        loop {
            if *cost == 0 {
                *cost = portion(&self.claim, bytes);
                timer.set(Timer::new(Duration::MAX));
            }
            ready!(timer.as_mut().start(context));
            match turn.attempt(&self.claim.with_cost(*cost), context.waker(), Duration::MAX) {
                Step::Sleep(time) => ready!(timer.as_mut().sleep(time, context)),
                Step::Done(Err((error, _))) => *cost = smaller(error, core::mem::take(cost))?,
                Step::Done(Ok(permit)) => {
                    let moved = io(context, bytes.min(core::mem::take(cost) as usize));
                    permit.settle(if let Poll::Ready(Ok(bytes)) = moved { bytes as u64 } else { 0 });
                    return moved;
                }
            }
        }
    }
}

impl<C: AnyClaim> Drop for Gate<C> {
    fn drop(&mut self) {
        self.lanes.iter_mut().for_each(|lane| lane.turn.leave(&self.claim.with_cost(1)));
    }
}

/// The claim is never pinned.
impl<T: Unpin, C: AnyClaim> Unpin for Throttled<T, C> {}

impl<T: AsyncRead + Unpin, C: Claim> AsyncRead for Throttled<T, C> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { inner, gate } = Pin::get_mut(self);
        let bytes = ready!(gate.poll_io((READING, buffer.remaining()), context, |context, most| {
            let mut part = ReadBuf::new(buffer.initialize_unfilled_to(most));
            Pin::new(inner).poll_read(context, &mut part).map_ok(|()| part.filled().len())
        }))?;
        buffer.advance(bytes);
        Poll::Ready(Ok(()))
    }
}

impl<T: AsyncWrite + Unpin, C: Claim> AsyncWrite for Throttled<T, C> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &[u8]) -> Poll<io::Result<usize>> {
        let Self { inner, gate } = Pin::get_mut(self);
        gate.poll_io((WRITING, buffer.len()), context, |context, most| {
            Pin::new(inner).poll_write(context, &buffer[..most])
        })
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut Pin::get_mut(self).inner).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut Pin::get_mut(self).inner).poll_shutdown(context)
    }
}
