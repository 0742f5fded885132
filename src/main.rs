//! The `shardc` command.

fn main() -> std::process::ExitCode {
    shardc::program::silence_caught_panics();
    shardc::program::run(std::env::args_os()).into()
}
