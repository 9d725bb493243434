use core::fmt;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use http::{Request, Response};
use tower_service::Service;

use super::limit_layer::Judge;
use super::{LimitLayer, Policy, Respond};
use crate::claim::{Claim, Settle};
use crate::rule::Outcome;

/// The service that a [`LimitLayer`] makes.
#[derive(Debug)]
pub struct Limit<S, P, R> {
    pub(super) inner: S,
    pub(super) layer: LimitLayer<P, R>,
}

impl<S: Clone, P, R: Clone> Clone for Limit<S, P, R> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), layer: self.layer.clone() }
    }
}

impl<S, P, R, C, In, Out> Service<Request<In>> for Limit<S, P, R>
where
    S: Service<Request<In>, Response = Response<Out>>,
    P: Policy<In, Claim = C>,
    R: Respond<C::Label, Out>,
    C: Claim,
{
    type Response = Response<P::Body<Out>>;
    type Error = S::Error;
    type Future = LimitFuture<S::Future, Out, C::Permit, P::Body<Out>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let LimitLayer { policy, respond, judge } = &self.layer;
        let state = match policy.claim(&request).try_acquire() {
            Ok(permits) => {
                State::Admitted { inner: self.inner.call(request), permits: Some(permits), judge: *judge }
            }
            Err(refusal) => State::Refused { response: Some(respond.respond(refusal)) },
        };
        LimitFuture { state, hold: P::hold }
    }
}

pin_project_lite::pin_project! {
    /// The future of a [`Limit`]. Dropping it frees the request's slots.
    pub struct LimitFuture<F, B, P, H> {
        hold: fn(B, Option<P>) -> H,
        #[pin]
        state: State<F, B, P>,
    }
}

pin_project_lite::pin_project! {
    #[project = Pinned]
    enum State<F, B, P> {
        Admitted { #[pin] inner: F, permits: Option<P>, judge: Judge },
        Refused { response: Option<Response<B>> },
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, P: Settle, H, E> Future for LimitFuture<F, B, P, H> {
    type Output = Result<Response<H>, E>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        const FINISHED: &str = "a future is not polled after it has finished";
        let hold = self.hold;
        Poll::Ready(match self.project().state.project() {
            Pinned::Refused { response } => Ok(response.take().expect(FINISHED).map(|body| hold(body, None))),
            Pinned::Admitted { inner, permits, judge } => {
                let result = ready!(inner.poll(context));
                let mut permits = permits.take().expect(FINISHED);
                let outcome =
                    result.as_ref().map_or(Some(Outcome::Failure), |ok| judge(ok.status(), ok.headers()));
                if let Some(outcome) = outcome {
                    permits.report(outcome);
                }
                result.map(|response| response.map(|body| hold(body, Some(permits))))
            }
        })
    }
}

impl<F, B, P, H> fmt::Debug for LimitFuture<F, B, P, H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LimitFuture").finish_non_exhaustive()
    }
}
