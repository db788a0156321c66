//! The sides and gates of `ctxdive compare`.
