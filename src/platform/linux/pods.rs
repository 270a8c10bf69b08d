//! Finds a pod's name in the names that the kubelet gives its logs. Their parts are joined by `_`,
//! which no Kubernetes name may contain.

use std::fs;

use super::sysfs::Root;
use crate::snapshot::Text;
use crate::snapshot::process::Pod;

/// Finds the pod with this `uid`. `cgroups` is the text of a process's `/proc/PID/cgroup`, which
/// contains its container's id.
pub fn find(root: &Root, uid: &str, cgroups: &str) -> Option<Pod> {
    // Listing through `Dir` would put these names into a capture for a bug report.
    let names = |folder: &str| {
        let entries = fs::read_dir(root.dir("var/log").path().join(folder)).into_iter().flatten();
        entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok())
    };
    let of_container = names("containers").find_map(|file| {
        let [name, namespace, rest] =
            file.strip_suffix(".log")?.splitn(3, '_').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let (container, id) = rest.rsplit_once('-')?;
        (id.len() >= 12 && cgroups.contains(id)).then(|| pod(name, namespace, Some(container)))
    });
    of_container.or_else(|| {
        names("pods").find_map(|folder| match folder.splitn(3, '_').collect::<Vec<_>>()[..] {
            [namespace, name, own] if own == uid => Some(pod(name, namespace, None)),
            _ => None,
        })
    })
}

fn pod(name: &str, namespace: &str, container: Option<&str>) -> Pod {
    Pod {
        name: Text::new(name),
        namespace: Text::new(namespace),
        container: container.map(Text::new),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz() {
        let seeds = ["train-0_ml_main-0123456789abcdef.log", "ml_train-0_4a7c"];
        crate::testing::fuzz_text(&seeds, |name| {
            let folder = crate::testing::Folder::new();
            for place in ["containers", "pods"] {
                let path = folder.dir().path().join("var/log").join(place);
                drop(fs::create_dir_all(path.join(name.replace('/', ""))));
            }
            drop(find(&Root::at(folder.dir().path()), "4a7c", "0123456789abcdef"));
        });
    }
}
