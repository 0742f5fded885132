//! The `shardc` command.

fn main() -> std::process::ExitCode {
    shardc::program::silence();
    shardc::program::run(std::env::args_os()).into()
}
