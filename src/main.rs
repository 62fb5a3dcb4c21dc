fn main() -> std::process::ExitCode {
    culler::cli::main()
}
