use crate::clock::Reading;

/// What the members of a claim share while it is looked at.
#[derive(Debug, Default)]
pub struct Pass {
    /// For those on the default clock.
    pub(crate) reading: Reading,
    /// Whether the claim is a waiter's, which may make up for a late timer.
    pub(crate) is_waiting: bool,
    /// Whether the claim has one member, and will be committed if it passes. A full table can then be left for the
    /// commit to find.
    pub(crate) is_alone: bool,
    /// Whether the look is all, with no commit to find that a racer has made it stale.
    pub(crate) is_a_check: bool,
    /// For those on Redis. The local stores never touch it.
    #[cfg(feature = "redis")]
    pub(crate) round: Option<std::boxed::Box<crate::redis::Round>>,
    /// Whether a member on Redis found no round. The pass then counts for nothing, and is made again with one.
    /// A first pass has none, so that on memory it compiles to the local stores' steps alone.
    #[cfg(feature = "redis")]
    pub(crate) lacks_round: bool,
}

impl Pass {
    #[inline]
    pub(crate) fn before_commit(is_alone: bool) -> Self {
        Self { is_alone, ..Self::default() }
    }

    #[inline]
    pub(crate) fn of_a_check() -> Self {
        Self { is_a_check: true, ..Self::default() }
    }

    pub(crate) fn of_a_waiter() -> Self {
        Self { is_waiting: true, ..Self::default() }
    }

    /// Whether this pass through a claim meets a member on Redis.
    #[cfg(feature = "redis")]
    pub(crate) fn meets_redis(through: impl FnOnce(&mut Self)) -> bool {
        let mut first = Self::default();
        through(&mut first);
        first.lacks_round
    }

    /// Looks at members whose refusal does not count. It gives `None` if an earlier pass of this decision has given
    /// their refusal, and fails only for want of a round.
    #[inline]
    pub(crate) fn in_shadow<T, E>(
        &mut self,
        look: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<Option<Result<T, E>>, E> {
        #[cfg(feature = "redis")]
        if let Some(round) = &mut self.round {
            let Some(outside) = round.enter_shadow() else { return Ok(None) };
            let looked = look(self);
            self.round.as_mut().expect("each member puts it back").leave_shadow(outside, looked.is_err());
            return Ok(Some(looked));
        }
        match look(self) {
            #[cfg(feature = "redis")]
            Err(refusal) if self.lacks_round => Err(refusal),
            looked => Ok(Some(looked)),
        }
    }
}
