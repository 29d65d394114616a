//! Turns SIGTERM and Ctrl-C into a request to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

/// Closing a consumer has no deadline of its own. This one is inside Kubernetes' default grace period.
const GRACE: Duration = Duration::from_secs(20);

/// A flag that the first signal sets. A second signal, or the end of the grace, ends the process at once, which is
/// as safe as a crash: nothing is lost or counted twice.
pub fn on_signal() -> Result<Arc<AtomicBool>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (mut terminate, mut interrupt) = {
        let _context = runtime.enter();
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
    };
    let stop = Arc::new(AtomicBool::new(false));
    let flag = stop.clone();
    let watch = async move {
        let mut next_signal = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };
        next_signal().await;
        tracing::info!("stopping");
        flag.store(true, Ordering::Relaxed);
        if tokio::time::timeout(GRACE, next_signal()).await.is_err() {
            tracing::error!("Kafka did not answer in time; stopping without the last commit");
        }
        std::process::exit(1)
    };
    std::thread::Builder::new().name("signals".to_owned()).spawn(move || runtime.block_on(watch))?;
    Ok(stop)
}
