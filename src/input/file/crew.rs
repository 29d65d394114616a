//! The threads that read a file together.

use std::panic::resume_unwind;
use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::Result;

use super::{Item, Sink};

pub type Helper<'a> = dyn FnMut(Item) -> Result<()> + Send + 'a;

/// A sink for the calling thread, and one for each other. With no other, the rows come in the file's order.
pub struct Crew<'a> {
    pub own: Box<Sink<'a>>,
    pub helpers: Vec<Box<Helper<'a>>>,
}

impl Crew<'_> {
    pub fn size(&self) -> usize {
        1 + self.helpers.len()
    }

    /// Runs `work` on every thread, with that thread's number and sink.
    pub fn run<T: Send>(&mut self, work: impl Fn(usize, &mut Sink) -> Result<T> + Sync) -> Result<Vec<T>> {
        together(&mut self.helpers, |number, sink| work(number, sink), || work(0, &mut self.own))
    }
}

/// Runs `own` on this thread, while `help` runs on another for each of `helpers`, numbered from 1.
pub fn together<H: Send, T: Send>(
    helpers: &mut [H],
    help: impl Fn(usize, &mut H) -> Result<T> + Sync,
    own: impl FnOnce() -> Result<T>,
) -> Result<Vec<T>> {
    thread::scope(|scope| {
        let help = &help;
        let start = |(helper, number)| thread::Builder::new().spawn_scoped(scope, move || help(number, helper));
        let threads = helpers.iter_mut().zip(1..).map(start).collect::<Result<Vec<_>, _>>()?;
        let helped = threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        [own()].into_iter().chain(helped).collect()
    })
}

/// The items of an iterator, of which each goes to the thread that asks first.
pub struct Queue<I>(Mutex<Option<I>>);

impl<T, I: Iterator<Item = Result<T>>> Queue<I> {
    pub fn new(items: I) -> Self {
        Self(Mutex::new(Some(items)))
    }

    /// Gives `each` the items that this thread gets. A failure ends the queue for all threads.
    pub fn drain(&self, mut each: impl FnMut(T) -> Result<()>) -> Result<()> {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let take = || {
            let mut items = lock();
            let item = items.as_mut()?.next();
            items.take_if(|_| !matches!(item, Some(Ok(_))));
            item
        };
        std::iter::from_fn(take).try_for_each(|item| each(item?)).inspect_err(|_| *lock() = None)
    }
}
