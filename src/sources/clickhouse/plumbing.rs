//! The parts of a connection, for the one client outside `sources`: that of `repair`. A test keeps all else from them.

pub use super::credentials::Credentials;
use super::errors;
pub use super::lanes::Lanes;
use crate::base::failure::Failure;

/// An exception in mid-reply comes after a 200, as part of the body.
pub fn exception_in(body: &str) -> Option<Failure> {
    let text = &body[body.find("Code: ")?..];
    errors::exception_code(text).map(|_| errors::failure(None, text))
}

#[test]
fn an_exception_is_found_after_rows() {
    let failure = exception_in("1\n__exception__\nCode: 241. DB::Exception: Memory limit exceeded").unwrap();
    assert_eq!((failure.code, exception_in("1\n")), (Some(241), None));
}
