//! Finding the machine's adapters, and opening each at most once.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use wgpu::DeviceType;

use super::device::Gpu;
use super::driver::{self, resolve};
use crate::error::{Error, Fault, Result};

/// A graphics processor, or a program that imitates one.
#[derive(Debug)]
pub struct Adapter {
    adapter: wgpu::Adapter,
    info: wgpu::AdapterInfo,
    opened: Mutex<Option<Arc<Gpu>>>,
}

static ADAPTERS: OnceLock<Vec<Adapter>> = OnceLock::new();

/// The Vulkan, Metal and DX12 adapters, best first. With no graphics driver there are none.
///
/// The first call loads the drivers, and they stay loaded: unloading one at exit can crash.
pub fn adapters() -> Result<&'static [Adapter]> {
    driver::enter(|| Ok(ADAPTERS.get_or_init(enumerate).as_slice()))
}

fn enumerate() -> Vec<Adapter> {
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends: wgpu::Backends::PRIMARY,
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let found = resolve(instance.enumerate_adapters(wgpu::Backends::PRIMARY)).into_iter();
    let mut adapters: Vec<_> = found
        .map(|adapter| Adapter { info: adapter.get_info(), adapter, opened: Mutex::new(None) })
        .collect();
    adapters.sort_by_key(|adapter| match adapter.info.device_type {
        DeviceType::DiscreteGpu => 0,
        DeviceType::IntegratedGpu => 1,
        DeviceType::VirtualGpu => 2,
        DeviceType::Other => 3,
        DeviceType::Cpu => 4,
    });
    adapters
}

/// Closes the driver, once every open device has finished its work or is lost. An interrupted call
/// leaves some.
#[cfg(feature = "python")]
pub fn shut_down() {
    let is_idle = |adapter: &Adapter| {
        let opened = adapter.opened.lock().unwrap_or_else(PoisonError::into_inner);
        opened.as_ref().is_none_or(|gpu| gpu.poll(None).unwrap_or(true))
    };
    driver::shut_down(|| ADAPTERS.get().into_iter().flatten().all(is_idle));
}

impl Adapter {
    /// What its driver calls it.
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// "vulkan", "metal" or "dx12".
    pub fn backend(&self) -> &'static str {
        self.info.backend.to_str()
    }

    /// Whether it runs on the CPU, and so is good only for testing.
    pub fn is_software(&self) -> bool {
        self.info.device_type == DeviceType::Cpu
    }

    /// Its device, which is made by the first call, and again after it has been lost.
    pub fn open(&self) -> Result<Arc<Gpu>> {
        driver::enter(|| self.open_in_driver())
    }

    fn open_in_driver(&self) -> Result<Arc<Gpu>> {
        // Some drivers crash if two devices are made at once.
        static OPENING: Mutex<()> = Mutex::new(());
        let mut opened = self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(gpu) = opened.as_ref().filter(|gpu| !gpu.is_lost()) {
            return Ok(gpu.clone());
        }
        let _alone = OPENING.lock().unwrap_or_else(PoisonError::into_inner);
        *opened = None;
        let request = self.adapter.request_device(&wgpu::DeviceDescriptor {
            label: Some("elliptope"),
            required_limits: self.adapter.limits(),
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        });
        let (device, queue) =
            resolve(request).map_err(|error| Error::Gpu(Fault::Refused(error.to_string())))?;
        Ok(opened.insert(Arc::new(Gpu::new(&device, &queue)?)).clone())
    }
}

impl Gpu {
    /// Opens the best of the [`adapters`] that is not software.
    pub fn hardware() -> Result<Arc<Self>> {
        adapters()?
            .iter()
            .find(|adapter| !adapter.is_software())
            .ok_or(Error::Gpu(Fault::NoHardware))?
            .open()
    }
}
