//! `misfire …`

fn main() -> std::process::ExitCode {
    cargo_misfire::main(std::env::args_os().skip(1))
}
