//! The GPUs of all hosts: which are shown, which is selected, and what they are called.

use super::State;
use super::hosts::HostView;
use super::identity::GpuKey;
use crate::snapshot::{Gpu, Text};
use crate::ui::series::{GpuSeries, Window};

/// A GPU together with its host.
#[derive(Clone, Copy)]
pub struct GpuRef<'a> {
    pub host: &'a HostView,
    pub gpu: &'a Gpu,
}

impl<'a> GpuRef<'a> {
    pub fn key(self) -> GpuKey {
        GpuKey { host: self.host.snapshot.host.name.clone(), id: self.gpu.id.clone() }
    }

    pub fn is(self, key: &GpuKey) -> bool {
        self.gpu.id == key.id && self.host.snapshot.host.name == key.host
    }

    pub fn is_same(self, other: GpuRef<'_>) -> bool {
        std::ptr::eq(self.gpu, other.gpu)
    }

    pub fn series(self) -> Option<&'a GpuSeries> {
        self.host.series.gpu(&self.gpu.id)
    }

    pub fn window(self, seconds: u32) -> Window {
        self.host.series.window(seconds)
    }
}

impl State {
    pub fn all_gpu_refs(&self) -> impl Iterator<Item = GpuRef<'_>> {
        self.hosts()
            .iter()
            .flat_map(|host| host.snapshot.gpus.iter().map(move |gpu| GpuRef { host, gpu }))
    }

    /// The GPUs that are not hidden.
    pub fn gpu_refs(&self) -> impl Iterator<Item = GpuRef<'_>> {
        self.all_gpu_refs().filter(|&gpu_ref| !self.is_hidden(gpu_ref))
    }

    /// The name under which the config file hides this GPU. Remote, recorded and simulated GPUs
    /// carry their host's name, so that hiding one never hides a GPU of this machine.
    pub fn config_name(&self, gpu_ref: GpuRef<'_>) -> Text {
        let snapshot = &gpu_ref.host.snapshot;
        let elsewhere = self.look.remote || self.playback.is_some() || snapshot.demo;
        if elsewhere {
            format!("{}/{}", snapshot.host.name, gpu_ref.gpu.id).into()
        } else {
            gpu_ref.gpu.id.clone()
        }
    }

    /// The GPU's title, as in "GPU 3", or "node7 GPU 3" on another machine.
    pub fn title_of(&self, gpu_ref: GpuRef<'_>) -> String {
        match self.look.remote {
            true => format!("{} GPU {}", gpu_ref.host.snapshot.host.name, gpu_ref.gpu.index),
            false => format!("GPU {}", gpu_ref.gpu.index),
        }
    }

    /// The GPU's number, as in "3", or "node7:3" on another machine.
    pub fn number_of(&self, gpu_ref: GpuRef<'_>) -> String {
        self.on_host(gpu_ref, gpu_ref.gpu.index.to_string())
    }

    pub fn on_host(&self, gpu_ref: GpuRef<'_>, numbers: String) -> String {
        match self.look.remote {
            true => format!("{}:{numbers}", gpu_ref.host.snapshot.host.name),
            false => numbers,
        }
    }

    pub fn is_hidden(&self, gpu_ref: GpuRef<'_>) -> bool {
        let names_it = |entry: &Text| entry.eq_ignore_ascii_case(&self.config_name(gpu_ref));
        self.settings.hidden_gpus.iter().any(names_it)
    }

    /// The GPU that the user chose, or else the suggested one, or else the first.
    pub fn selected_gpu(&self) -> Option<GpuRef<'_>> {
        self.chosen_gpu()
            .or_else(|| self.find_gpu(self.suggested_gpu.as_ref()?))
            .or_else(|| self.gpu_refs().next())
    }

    /// The GPU that the user chose, unless it is absent or hidden.
    pub fn chosen_gpu(&self) -> Option<GpuRef<'_>> {
        self.find_gpu(self.gpu.as_ref()?)
    }

    fn find_gpu(&self, key: &GpuKey) -> Option<GpuRef<'_>> {
        self.all_gpu_refs().find(|it| it.is(key)).filter(|&it| !self.is_hidden(it))
    }

    pub fn has_several_gpus(&self) -> bool {
        self.gpu_refs().nth(1).is_some()
    }

    /// Whether this GPU is the selected one of several.
    pub fn is_marked(&self, gpu_ref: GpuRef<'_>) -> bool {
        self.has_several_gpus() && self.selected_gpu().is_some_and(|it| it.is_same(gpu_ref))
    }

    pub fn has_no_gpus(&self) -> bool {
        !self.live.is_empty() && self.all_gpu_refs().next().is_none()
    }
}
