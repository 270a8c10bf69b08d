//! Keeps each distinct stack once, however many samples have it.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Arc;

use crate::snapshot::stack::Frame;
use crate::snapshot::stack::origin::{Origin, own_place};

pub struct Stack {
    /// The frames, of which there is at least one.
    pub frames: Vec<Frame>,
    pub is_cut: bool,
    /// A hash of the frames, by which stacks are compared.
    pub id: u64,
    /// The place among the frames of the one that is shown first.
    pub own_place: usize,
    /// A hash of that frame, and a hash of its function without its line.
    pub line_id: u64,
    pub function_id: u64,
    pub has_own_code: bool,
}

impl Stack {
    pub fn own_frame(&self) -> &Frame {
        &self.frames[self.own_place]
    }

    /// The frames that the own frame has called, the outermost first.
    pub fn callees(&self) -> impl Iterator<Item = &Frame> {
        self.frames[..self.own_place].iter().rev()
    }
}

#[derive(Default)]
pub struct Stacks(HashMap<u64, Arc<Stack>>);

impl Stacks {
    /// Returns `None` if there are no frames.
    pub fn intern(&mut self, frames: Vec<Frame>, is_cut: bool) -> Option<Arc<Stack>> {
        let id = hash((&frames, is_cut));
        if let Some(known) = self.0.get(&id) {
            return Some(Arc::clone(known));
        }
        let own_place = own_place(&frames)?;
        let own = &frames[own_place];
        let (line_id, function_id) = (hash(own), hash((&own.function, &own.file)));
        let has_own_code = own.origin() == Origin::Own;
        let stack = Stack { frames, is_cut, id, own_place, line_id, function_id, has_own_code };
        Some(Arc::clone(self.0.entry(id).or_insert(Arc::new(stack))))
    }

    pub fn forget_unused(&mut self) {
        self.0.retain(|_, stack| Arc::strong_count(stack) > 1);
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
