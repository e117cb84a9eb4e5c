/// Why a call gave no result.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// An argument breaks the requirement that the text states.
    #[error("{0}")]
    Invalid(&'static str),
    /// The hook given to [`crate::Workers::stop_when`] asked to stop.
    #[error("stopped on request")]
    Stopped,
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

pub(crate) fn require(holds: bool, requirement: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Invalid(requirement)) }
}

pub(crate) fn positive(value: f32) -> bool {
    value > 0.0 && value.is_finite()
}
