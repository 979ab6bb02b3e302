fn main() -> std::process::ExitCode {
    replwatch::main()
}
