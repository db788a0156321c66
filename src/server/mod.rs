//! Talks to an LLM server. A request gives one reply or one typed failure.

mod call;
mod client;
mod endpoint;
mod http;
mod json;
pub mod launch;
mod message;
mod open_files;
mod output;
mod overheard;
mod product;
mod recognise;
mod refusal;
pub mod relay;
mod request;
mod wire;

pub use call::{Call, Exchange, Line, Patience, Progress};
pub use client::Server;
pub use http::{Http, is_loopback};
pub use message::{Message, Said, Tool};
pub use open_files::make_room_for;
pub use output::Output;
pub use overheard::Overheard;
pub use product::SlotAction;
pub use recognise::is_self_hosted;
pub use request::{Isolation, Rendered, Request, Seat};
