//! Real servers and small models for ctxdive's demo and tests.
//!
//! Each function installs or writes its subject on first use and returns an absolute path. The
//! cache is `$CTXDIVE_CACHE`, or else `ctxdive` in the user's cache folder. Threads and processes
//! may call in parallel, and an interrupted install is started afresh by the next caller.

mod cache;
mod conda;
mod models;
pub mod process;
mod programs;

pub use models::{Model, gpt2_tokenizer, model, reasoning_template, smollm2_folder};
pub use programs::{
    NEWEST_LLAMA, litellm, llama_from_source, llama_server, mlx_server, ollama, python_tool,
    shellcheck, vllm_python,
};
