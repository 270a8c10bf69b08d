//! Distinguishes workers that have outlived their launcher from runs that were meant to outlive
//! their shell.

use crate::snapshot::Process;
use crate::snapshot::tree::ProcessTree;
use crate::snapshot::tree::worker::{
    are_forks, has_worker_mark, is_rank, is_worker, likeness, runs_python,
};

impl ProcessTree {
    /// Whether `top`, a process with no launcher above it, is a worker whose launcher has ended.
    pub fn is_leftover(&self, top: &Process) -> bool {
        let Some(parent) = self.ancestors(top).next() else { return false };
        let is_adopted = top.was_adopted_by(parent);
        if has_worker_mark(top) {
            // A container's first process adopts orphans, but if it runs Python it may well have
            // started the worker itself.
            let has_hidden_program = parent.lineage.has_title && top.is_in_group_of(parent);
            let may_have_started = runs_python(parent) || has_hidden_program;
            return is_adopted || (parent.adopts_orphans() && !may_have_started);
        }
        if top.environment.value().is_some_and(|environment| environment.is_launched) {
            // torchrun gives each rank a session of its own.
            return is_adopted || (parent.adopts_orphans() && top.inherited_session().is_none());
        }
        // A run that is meant to outlive its shell leads its own process group, or is under `nohup`.
        if !is_adopted || top.inherited_group().is_none() {
            return false;
        }
        let own = likeness(top);
        let is_twin =
            |it: &&Process| it.pid != top.pid && it.is_in_group_of(top) && likeness(it) == own;
        let twins: Vec<&Process> = self.children(parent.pid).filter(is_twin).collect();
        let looks_like_worker =
            is_worker(top) || is_rank(top) || (top.lineage.has_title && !twins.is_empty());
        twins.iter().any(|twin| are_forks(twin, top))
            || (looks_like_worker && !top.lineage.ignores_hangup)
    }
}
