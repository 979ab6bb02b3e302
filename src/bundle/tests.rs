//! The filters and the file, on made-up input.
