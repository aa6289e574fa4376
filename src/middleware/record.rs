//! All that is kept of one request. Records are recycled, so that a request allocates neither
//! one nor its buffers.

use std::{cell::RefCell, sync::Arc};

use super::progress::Progress;
use crate::request::State;

const MAX_SPARE: usize = 64;

thread_local! {
    /// Records whose state nothing else refers to. They are boxed to be handed out as they are.
    #[allow(clippy::vec_box)]
    static SPARE: RefCell<Vec<Box<Record>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub(super) struct Record {
    /// Shared with the handler.
    pub(super) state: Arc<State>,
    pub(super) progress: Progress,
}

impl Record {
    #[inline]
    pub(super) fn spare() -> Box<Self> {
        SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten().unwrap_or_default()
    }

    /// Records the request, and keeps the record for another unless a handle is still out.
    pub(super) fn finish(mut self: Box<Self>) {
        if State::finish(&mut self.state, |marks| self.progress.ending(marks)) {
            // While the thread exits there is no stack, and the record is just dropped.
            let _ = SPARE.try_with(|spare| {
                let spare = &mut *spare.borrow_mut();
                if spare.len() < MAX_SPARE {
                    spare.push(self);
                }
            });
        }
    }
}
