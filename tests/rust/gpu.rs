//! The sampler on a caller's own device, with limits small enough to cut every call into chunks.

use std::sync::{Mutex, MutexGuard, PoisonError};

use elliptope::gpu::{Fault, Gpu, adapters, wgpu};
use elliptope::{Error, HalfCauchy, LKJCholesky, LKJCov};
use wgpu::BufferUsages;
use wgpu::util::DeviceExt;

const START: u64 = (1 << 32) - 100;
const UNTOUCHED: f32 = -7.0;

fn ready<F: Future>(future: F) -> F::Output {
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    match std::pin::pin!(future).poll(&mut context) {
        std::task::Poll::Ready(value) => value,
        std::task::Poll::Pending => panic!("native wgpu does not wait"),
    }
}

/// A device with bindings of 64 KiB.
fn small_gpu() -> Option<(MutexGuard<'static, ()>, Gpu)> {
    gpu_with(wgpu::Limits {
        max_storage_buffer_binding_size: 64 << 10,
        max_compute_workgroups_per_dimension: 13,
        ..wgpu::Limits::downlevel_defaults()
    })
}

/// Tests take turns, since making two devices at once can crash.
fn gpu_with(required_limits: wgpu::Limits) -> Option<(MutexGuard<'static, ()>, Gpu)> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    // This also keeps the drivers loaded from one test to the next.
    if adapters().unwrap().is_empty() {
        let reason = "there is no GPU adapter: install mesa-vulkan-drivers and libvulkan1";
        assert!(std::env::var_os("ELLIPTOPE_NO_SKIPS").is_none(), "{reason}");
        eprintln!("skipped: {reason}");
        return None;
    }
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let adapter = ready(instance.request_adapter(&Default::default())).unwrap();
    let descriptor = wgpu::DeviceDescriptor { required_limits, ..Default::default() };
    let (device, queue) = ready(adapter.request_device(&descriptor)).unwrap();
    Some((turn, Gpu::new(&device, &queue).unwrap()))
}

fn buffer(gpu: &Gpu, length: usize, usage: BufferUsages) -> wgpu::Buffer {
    gpu.device().create_buffer_init(&wgpu::util::BufferInitDescriptor {
        label: None,
        contents: bytemuck::cast_slice(&vec![UNTOUCHED; length]),
        usage,
    })
}

fn read(gpu: &Gpu, from: &wgpu::Buffer) -> Vec<f32> {
    let to = buffer(gpu, from.size() as usize / 4, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
    let mut commands = gpu.device().create_command_encoder(&Default::default());
    commands.copy_buffer_to_buffer(from, 0, &to, 0, None);
    gpu.queue().submit([commands.finish()]);
    to.map_async(wgpu::MapMode::Read, .., Result::unwrap);
    gpu.device().poll(wgpu::PollType::wait_indefinitely()).unwrap();
    bytemuck::pod_collect_to_vec(&to.get_mapped_range(..).unwrap())
}

/// At least 99.9% of the numbers agree to four digits, or to 1e-4.
fn assert_agree(gpu: &[f32], cpu: &[f32]) {
    let close = gpu.iter().zip(cpu).filter(|&(g, c)| (g - c).abs() <= 1e-4 * c.abs().max(1.0));
    assert!(close.count() as f64 >= 0.999 * cpu.len() as f64);
}

#[test]
fn factors_agree_with_the_cpu() {
    let Some((_turn, gpu)) = small_gpu() else { return };
    for (dim, eta, draws) in [(2, 0.3, 20_000), (7, 1.0, 3000), (127, 50.0, 5), (3, 1.0, 0)] {
        let lkj = LKJCholesky::new(dim, eta).unwrap();
        let [mut ours, mut cpu] = [(); 2].map(|()| vec![UNTOUCHED; draws * dim * dim]);
        lkj.sample_on(&gpu, 7, START, &mut ours).unwrap();
        lkj.sample_into(7, START, &mut cpu).unwrap();
        assert_agree(&ours, &cpu);
        assert!(ours.chunks(dim * dim).all(|factor| lkj.support().contains(factor)));
    }
}

#[test]
fn quadratic_forms_agree_with_the_cpu() {
    let Some((_turn, gpu)) = small_gpu() else { return };
    // The weights of the last two do not fit in one chunk.
    for (dim, portfolios, draws) in [(4, 1, 5000), (9, 3, 500), (100, 70, 3), (2, 20_000, 2)] {
        let lkj = LKJCov::new(dim, 2.0, &[HalfCauchy::new(0.5).unwrap()]).unwrap();
        let weights: Vec<f32> = (0..portfolios * dim).map(|i| (i as f32).cos()).collect();
        let [mut ours, mut cpu] = [(); 2].map(|()| vec![UNTOUCHED; draws * portfolios]);
        lkj.sample_quadratic_form_on(&gpu, &weights, 7, START, &mut ours).unwrap();
        lkj.sample_quadratic_form_into(&weights, 7, START, &mut cpu).unwrap();
        assert_agree(&ours, &cpu);
    }
}

/// With 1 KiB, small dimensions meet every kind of panel: many factors, one, some rows, and one row.
#[test]
fn every_dimension_that_fits_a_workgroup_agrees_with_the_cpu() {
    let limits = wgpu::Limits { max_compute_workgroup_storage_size: 1024, ..Default::default() };
    let Some((_turn, gpu)) = gpu_with(limits) else { return };
    for dim in (2..=40).chain([63, 64, 65, 126, 127]) {
        let (lkj, draws) = (LKJCholesky::new(dim, 0.7).unwrap(), 3 + 1000 / (dim * dim));
        let [mut ours, mut cpu] = [(); 2].map(|()| vec![UNTOUCHED; draws * dim * dim]);
        lkj.sample_on(&gpu, 7, START, &mut ours).unwrap();
        lkj.sample_into(7, START, &mut cpu).unwrap();
        assert_agree(&ours, &cpu);
        assert!(ours.chunks(dim * dim).all(|factor| lkj.support().contains(factor)));

        // More portfolios than one workgroup takes.
        let weights: Vec<f32> = (0..35 * dim).map(|i| (i as f32).cos()).collect();
        let [mut ours, mut cpu] = [(); 2].map(|()| vec![UNTOUCHED; draws * 35]);
        lkj.sample_quadratic_form_on(&gpu, &weights, 7, START, &mut ours).unwrap();
        lkj.sample_quadratic_form_into(&weights, 7, START, &mut cpu).unwrap();
        assert_agree(&ours, &cpu);
    }
    let too_long = LKJCholesky::new(128, 1.0).unwrap();
    let error = too_long.sample_quadratic_form_on(&gpu, &[1.0; 128], 7, 0, &mut [0.0]).unwrap_err();
    assert!(error.to_string().contains("dim on this device"), "{error}");
}

#[test]
fn any_part_of_a_buffer_can_be_filled() {
    let Some((_turn, gpu)) = small_gpu() else { return };
    let (lkj, weights) = (LKJCholesky::new(5, 0.5).unwrap(), [0.2; 5]);
    let (margin, length) = (3, 4001 * 25);
    let out = buffer(&gpu, length + 2 * margin, BufferUsages::STORAGE | BufferUsages::COPY_SRC);
    let part = out.slice(4 * margin as u64..4 * (margin + length) as u64);
    let mut expected = vec![UNTOUCHED; length + 2 * margin];

    lkj.sample_on(&gpu, 7, START, part).unwrap();
    lkj.sample_on(&gpu, 7, START, &mut expected[margin..][..length]).unwrap();
    assert!(read(&gpu, &out) == expected);

    lkj.sample_quadratic_form_on(&gpu, &weights, 7, START, &out).unwrap();
    lkj.sample_quadratic_form_on(&gpu, &weights, 7, START, &mut expected).unwrap();
    assert!(read(&gpu, &out) == expected);
}

#[test]
fn refused_calls_change_nothing() {
    let Some((_turn, gpu)) = small_gpu() else { return };
    for (dim, length, start, message) in [
        (3, 10, 0, "multiple of 9"),
        (3, 18, (1 << 48) - 1, "start + draws"),
        (128, 128 * 128, 0, "on this device"),
        (4097, 0, 0, "4096"),
    ] {
        let mut out = vec![UNTOUCHED; length];
        let error = LKJCholesky::new(dim, 1.0).unwrap().sample_on(&gpu, 7, start, &mut out);
        assert!(error.unwrap_err().to_string().contains(message), "{message}");
        assert!(out.iter().all(|&x| x == UNTOUCHED));
    }

    let lkj = LKJCholesky::new(2, 1.0).unwrap();
    let [storage, other, destroyed] =
        [BufferUsages::STORAGE, BufferUsages::VERTEX, BufferUsages::STORAGE]
            .map(|usage| buffer(&gpu, 8, usage | BufferUsages::COPY_SRC));
    destroyed.destroy();
    for (out, message) in [
        (storage.slice(2..18), "multiples of 4 bytes"),
        (other.slice(..), "STORAGE"),
        (destroyed.slice(..), "destroyed"),
    ] {
        let error = lkj.sample_on(&gpu, 7, 0, out).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert_eq!(read(&gpu, &storage), [UNTOUCHED; 8]);
    lkj.sample_on(&gpu, 7, 0, &buffer(&gpu, 0, BufferUsages::STORAGE)).unwrap();
    lkj.sample_on(&gpu, 7, 0, &storage).unwrap();
    assert_eq!(read(&gpu, &storage)[..2], [1.0, 0.0]);
}

#[test]
fn losing_the_device_ends_a_call_and_refuses_the_next() {
    let Some((_turn, gpu)) = small_gpu() else { return };
    let (lkj, lost) = (LKJCholesky::new(50, 1.0).unwrap(), Err(Error::Gpu(Fault::Lost)));
    let on_device = buffer(&gpu, 2500, BufferUsages::STORAGE);
    lkj.sample_on(&gpu, 7, 0, &on_device).unwrap();
    // Minutes of work.
    let mut forms = vec![0.0; 10_000_000];
    std::thread::scope(|scope| {
        let call = scope.spawn(|| lkj.sample_quadratic_form_on(&gpu, &[1.0; 50], 7, 0, &mut forms));
        std::thread::sleep(std::time::Duration::from_millis(500));
        gpu.device().destroy();
        assert_eq!(call.join().unwrap(), lost);
    });
    assert_eq!(lkj.sample_on(&gpu, 7, 0, &mut [0.0; 2500]), lost);
    assert_eq!(lkj.sample_on(&gpu, 7, 0, &on_device), lost);
    assert_eq!(Gpu::new(gpu.device(), gpu.queue()).map(drop), lost);
}

#[test]
fn an_adapter_is_opened_once_and_again_after_a_loss() {
    let Some((_turn, _)) = small_gpu() else { return };
    let (adapter, lkj) = (&adapters().unwrap()[0], LKJCholesky::new(3, 1.0).unwrap());
    let (first, mut before, mut after) = (adapter.open().unwrap(), [0.0; 90], [0.0; 90]);
    assert!(std::sync::Arc::ptr_eq(&first, &adapter.open().unwrap()));
    lkj.sample_on(&first, 7, 0, &mut before).unwrap();
    first.device().destroy();
    assert_eq!(lkj.sample_on(&first, 7, 0, &mut after), Err(Error::Gpu(Fault::Lost)));
    lkj.sample_on(&adapter.open().unwrap(), 7, 0, &mut after).unwrap();
    assert_eq!(before, after);
    if adapter.is_software() {
        assert_eq!(Gpu::hardware().map(drop), Err(Error::Gpu(Fault::NoHardware)));
    }
}
