/// Also replaces `malloc`, which librdkafka calls for every record.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    driftline::cli::main()
}
