//! What waits for an output's next flush. It decides when that flush starts, and when workers must wait for it.

use std::sync::Arc;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use crate::delivery::MemoryBudget;
use crate::sink::Buffering;

/// Workers wait once the next flush has all its rows and this many bytes. More would only take memory.
const BACKLOG_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub rows: usize,
    pub bytes: usize,
}

pub struct BufferSender<T> {
    queue: mpsc::UnboundedSender<(T, usize)>,
    /// What has been sent since the last flush began.
    backlog: watch::Sender<Size>,
    flush_rows: usize,
}

pub struct Buffer<T> {
    queue: mpsc::UnboundedReceiver<(T, usize)>,
    backlog: watch::Sender<Size>,
    buffering: Buffering,
    budget: Arc<MemoryBudget>,
}

pub fn buffer<T>(buffering: Buffering, budget: Arc<MemoryBudget>) -> (BufferSender<T>, Buffer<T>) {
    let (sender, queue) = mpsc::unbounded_channel();
    let backlog = watch::Sender::new(Size::default());
    let sender = BufferSender {
        queue: sender,
        backlog: backlog.clone(),
        flush_rows: buffering.rows,
    };
    let buffer = Buffer {
        queue,
        backlog,
        buffering,
        budget,
    };
    (sender, buffer)
}

impl<T> BufferSender<T> {
    /// Waits while a whole flush is ready behind the one in progress.
    pub async fn wait_for_room(&self) {
        let mut backlog = self.backlog.subscribe();
        let has_room =
            |backlog: &Size| backlog.rows < self.flush_rows.max(1) || backlog.bytes < BACKLOG_BYTES;
        tokio::select! {
            biased;
            _ = backlog.wait_for(has_room) => {}
            () = self.queue.closed() => {}
        }
    }

    /// The item is dropped if the buffer is gone.
    pub fn send(&self, item: T, size: Size) {
        // One step, so that a flush never takes an item that is not counted yet.
        self.backlog.send_modify(|backlog| {
            backlog.rows += size.rows;
            backlog.bytes += size.bytes;
            let _ = self.queue.send((item, size.rows));
        });
    }

    pub fn is_closed(&self) -> bool {
        self.queue.is_closed()
    }
}

impl<T> Buffer<T> {
    /// Waits until a flush is due, and takes all that is waiting. None once the sender is gone.
    pub async fn next_flush(&mut self) -> Option<Vec<T>> {
        let (first, mut rows) = self.queue.recv().await?;
        let mut items = vec![first];
        let due = self.buffering.interval.map(|wait| Instant::now() + wait);
        while rows < self.buffering.rows {
            tokio::select! {
                biased;
                next = self.queue.recv() => {
                    let Some((item, more)) = next else { break };
                    items.push(item);
                    rows += more;
                }
                () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => break,
                () = self.budget.flush_requested() => break,
            }
        }
        self.backlog.send_modify(|backlog| {
            while let Ok((item, _)) = self.queue.try_recv() {
                items.push(item);
            }
            *backlog = Size::default();
        });
        Some(items)
    }
}
