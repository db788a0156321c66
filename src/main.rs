//! ctxdive tests an LLM server's speed and prompt cache at long context.
//! `docs/architecture.md` is the map of these modules.

mod cli;
mod drive;
mod import;
mod judge;
mod measure;
mod plan;
mod processes;
mod prompt;
mod record;
mod report;
mod secrets;
mod server;
mod telemetry;
mod text;
mod text_file;
mod waiting;

fn main() -> std::process::ExitCode {
    cli::main()
}
