//! The `shardc` command.

fn main() -> std::process::ExitCode {
    shardc::cli::run(std::env::args_os()).into()
}
