//! Decoding and encoding beside the networks, instead of between them.

use std::collections::VecDeque;
use std::sync::{Arc, mpsc};

/// Maps `items` on rayon's threads and yields the results in order. It stays only a few ahead of
/// its reader, so memory does not grow with the number of photographs.
pub fn ahead<T: Send + 'static, R: Send + 'static>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> R + Send + Sync + 'static,
) -> impl Iterator<Item = R> {
    let (mut items, work) = (items.into_iter().fuse(), Arc::new(work));
    let mut pending = VecDeque::new();
    std::iter::from_fn(move || {
        for item in items.by_ref().take(rayon::current_num_threads() + 1 - pending.len()) {
            let (work, (sender, receiver)) = (work.clone(), mpsc::sync_channel(1));
            // The reader may have stopped early.
            rayon::spawn(move || drop(sender.send(work(item))));
            pending.push_back(receiver);
        }
        pending.pop_front()?.recv().ok()
    })
}
