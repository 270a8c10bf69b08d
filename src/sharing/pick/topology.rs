//! Chooses GPUs that are close to each other.

use crate::snapshot::Gpu;

/// How many pairs of a group are joined by NVLink, and how many share a NUMA node. Groups are
/// compared in that order.
type Closeness = (usize, usize);

/// Chooses `wanted` GPUs that are close to each other. `free` lists the better GPUs first, which
/// decides between equally close groups.
pub fn closest<'a>(free: &[&'a Gpu], wanted: usize) -> Option<Vec<&'a Gpu>> {
    let groups = free.iter().rev().filter_map(|seed| grown_from(seed, free, wanted));
    groups.max_by_key(|(closeness, _)| *closeness).map(|(_, group)| group)
}

fn grown_from<'a>(
    seed: &'a Gpu,
    free: &[&'a Gpu],
    wanted: usize,
) -> Option<(Closeness, Vec<&'a Gpu>)> {
    let (mut total, mut group) = ((0, 0), vec![seed]);
    while group.len() < wanted {
        let others = free.iter().rev().filter(|gpu| group.iter().all(|member| member.id != gpu.id));
        let rated = others.map(|&gpu| (closeness(gpu, &group), gpu));
        let ((linked, near), best) = rated.max_by_key(|(closeness, _)| *closeness)?;
        total = (total.0 + linked, total.1 + near);
        group.push(best);
    }
    Some((total, group))
}

fn closeness(gpu: &Gpu, group: &[&Gpu]) -> Closeness {
    let own = &gpu.hardware;
    let is_linked = |other: &&&Gpu| {
        let shares_switch =
            own.nvlink_peers.iter().any(|it| other.hardware.nvlink_peers.contains(it));
        own.nvlink_peers.contains(&other.id) || shares_switch
    };
    let is_near =
        |other: &&&Gpu| own.numa_node.is_some() && own.numa_node == other.hardware.numa_node;
    (group.iter().filter(is_linked).count(), group.iter().filter(is_near).count())
}
