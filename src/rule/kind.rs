//! A rule names the kind of permit that it gives, without knowing the permits' types.

use crate::Settle;

pub trait Kind {
    type Pick<A: Settle, B: Settle, C: Settle>: Settle;

    fn pick<T, A: Settle + From<T>, B: Settle + From<T>, C: Settle + From<T>>(
        charge: T,
    ) -> Self::Pick<A, B, C>;
}

macro_rules! kind {
    ($(#[$doc:meta])* $name:ident picks $permit:ident) => {
        $(#[$doc])*
        #[derive(Debug)]
        pub enum $name {}

        impl Kind for $name {
            type Pick<A: Settle, B: Settle, C: Settle> = $permit;

            #[inline]
            fn pick<T, A: Settle + From<T>, B: Settle + From<T>, C: Settle + From<T>>(charge: T) -> $permit {
                charge.into()
            }
        }
    };
}

kind!(#[doc = "The charge stays unless it is refunded."] Spent picks A);
kind!(#[doc = "The charge lasts as long as the permit."] Held picks B);
kind!(#[doc = "The permit reports an outcome."] Reported picks C);
