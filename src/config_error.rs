use core::fmt;

/// A figure that cannot be honoured. The message names it and says what is allowed.
///
/// ```
/// use catraca::{Gcra, Rate};
///
/// let error = Gcra::try_new(Rate::per_second(5), 0).unwrap_err();
/// assert_eq!(error.to_string(), "the burst is zero: it must be at least 1");
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ConfigError(pub(crate) &'static str);

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

impl core::error::Error for ConfigError {}

/// Returns a `ConfigError` with this message unless the condition holds.
macro_rules! require {
    ($holds:expr, $message:literal) => {
        if !$holds {
            return Err($crate::config_error::ConfigError($message));
        }
    };
}
pub(crate) use require;

/// `unwrap`, with the error's own message.
#[cfg(feature = "alloc")]
#[track_caller]
pub(crate) fn or_panic_owned<T>(result: Result<T, ConfigError>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{error}"),
    }
}

/// The same for `const` code, where the panic becomes a compile error with the same message.
#[track_caller]
pub(crate) const fn or_panic<T: Copy>(result: Result<T, ConfigError>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("{}", error.0),
    }
}
