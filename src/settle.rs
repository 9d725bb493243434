/// How the work behind a breaker's permit ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// Ends the streak.
    Success,
    /// Adds to the streak.
    Failure,
}

/// What can be done with any permit, and with all the permits of an [`all`](crate::all) at once.
///
/// ```
/// use catraca::*;
///
/// let plan = Limiter::new(Budget::new(10));
/// let route = Limiter::new(FixedWindow::new(Rate::per_hour(10)));
/// all((&plan, &route)).try_acquire()?.refund();
/// assert_eq!((plan.remaining(), route.remaining()), (10, 10));
/// # Ok::<(), Refusal>(())
/// ```
pub trait Settle: Sized {
    /// Gives back every charge and frees every slot. A breaker counts nothing.
    fn refund(self);

    /// Tells each breaker how the work ended. Only the first report counts, and slots stay held.
    fn report(&mut self, outcome: Outcome);

    /// Takes back the charges of a request that was refused after all.
    #[doc(hidden)]
    fn undo(self);
}

macro_rules! each {
    ($($generics:tt)*) => {
        impl $($generics)* {
            fn refund(self) {
                self.into_iter().for_each(P::refund);
            }

            fn report(&mut self, outcome: Outcome) {
                self.iter_mut().for_each(|permit| permit.report(outcome));
            }

            fn undo(self) {
                self.into_iter().for_each(P::undo);
            }
        }
    };
}
each!(<P: Settle> Settle for Option<P>);
each!(<P: Settle, const N: usize> Settle for heapless::Vec<P, N>);

/// Calls a macro for each size of tuple from 1 to 12, with each member's type and position.
macro_rules! for_tuples {
    ($apply:ident) => {
        $crate::settle::for_tuples!($apply [] A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 M 11);
    };
    ($apply:ident [$($done:tt)*]) => {};
    ($apply:ident [$($done:tt)*] $member:ident $at:tt $($rest:tt)*) => {
        $apply!($($done)* $member $at);
        $crate::settle::for_tuples!($apply [$($done)* $member $at] $($rest)*);
    };
}
pub(crate) use for_tuples;

macro_rules! tuple {
    ($($member:ident $at:tt)+) => {
        impl<$($member: Settle),+> Settle for ($($member,)+) {
            fn refund(self) {
                $(self.$at.refund();)+
            }

            fn report(&mut self, outcome: Outcome) {
                $(self.$at.report(outcome);)+
            }

            fn undo(self) {
                $(self.$at.undo();)+
            }
        }
    };
}
for_tuples!(tuple);
