//! Where the log goes, and in what form.

pub fn init() {
    env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("info")).format_target(false).init();
}
