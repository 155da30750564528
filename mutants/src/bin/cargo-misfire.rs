//! `cargo misfire …`

fn main() -> std::process::ExitCode {
    let mut args = std::env::args_os().skip(1).peekable();
    // Cargo repeats the subcommand's name; someone who runs this binary directly does not.
    args.next_if(|arg| arg == "misfire");
    cargo_misfire::main(args)
}
