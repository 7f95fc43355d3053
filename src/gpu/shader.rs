//! The shader's text, with every constant taken from the CPU's sampler, and its pipelines.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2, LOG2_E, SQRT_2};

use crate::math::coefficients::SINGLE;
use crate::random::gamma::{MAX_RETRIES, SERIES_BELOW, TEST_SERIES};
use crate::random::stream::{CHACHA_CONSTANTS, SIDE};
use crate::random::{Owner, Purpose, Stream};

/// The bytes in a word of any buffer.
pub const WORD: u64 = 4;
/// The invocations in a workgroup.
pub const WORKGROUP: usize = 128;
/// The words in a tile of a stream.
pub const TILE: usize = SIDE * SIDE;

/// The streams that are read in order, and the shader's names for their places in this list.
pub const STREAMS: [(Purpose, &str); 5] = [
    (Purpose::Direction, "DIRECTION"),
    (Purpose::GammaNormal, "GAMMA_NORMAL"),
    (Purpose::GammaUniform, "GAMMA_UNIFORM"),
    (Purpose::GammaBoost, "GAMMA_BOOST"),
    (Purpose::CovarianceScale, "COVARIANCE_SCALE"),
];

/// An entry point of the shader. `onion.wgsl` shows how they follow one another.
#[derive(Clone, Copy)]
pub enum Pass {
    Roots,
    Sigmas,
    Entries,
    Exposures,
    Products,
    Columns,
    Forms,
}

pub const ENTRY_POINTS: [&str; 7] =
    ["roots", "sigmas", "entries", "exposures", "products", "columns", "forms"];

const FILES: [&str; 7] = [
    include_str!("elementary.wgsl"),
    include_str!("random.wgsl"),
    include_str!("chunk.wgsl"),
    include_str!("rows.wgsl"),
    include_str!("panel.wgsl"),
    include_str!("onion.wgsl"),
    include_str!("forms.wgsl"),
];

/// For workgroups with so many words of memory.
pub fn source(workgroup_words: usize) -> String {
    let retries = Stream::new(0.into(), Owner::SHARED, Purpose::GammaRetry);
    let one_attempt = std::array::from_fn(|i| retries.counter(1, 0)[i] - retries.counter(0, 0)[i]);
    // Few enough digits that its product with any exponent is exact.
    let ln_2_high = (LN_2 * 512.0).round() / 512.0;

    let counts = [
        ("WORKGROUP", WORKGROUP as u32),
        ("WORKGROUP_WORDS", workgroup_words as u32),
        ("TILE", TILE as u32),
        ("SIDE", SIDE as u32),
        ("STREAMS", STREAMS.len() as u32),
        ("MAX_RETRIES", MAX_RETRIES.into()),
        ("FRACTION_BITS", f32::MANTISSA_DIGITS - 1),
        ("SIGN", (-0f32).to_bits()),
    ];
    let streams = STREAMS.iter().map(|&(_, name)| name).zip(0..);
    let vectors: [(_, [u32; 4]); 2] =
        [("CHACHA_CONSTANTS", CHACHA_CONSTANTS), ("ONE_ATTEMPT", one_attempt)];
    let bits = [
        ("TINY_BITS", f32::MIN_POSITIVE),
        ("HUGE_BITS", f32::MAX),
        ("ROOT_HALF_BITS", FRAC_1_SQRT_2 as f32),
    ];
    let reals = [
        ("BELOW_ONE", 1f32.next_down().into()),
        ("QUARTER_OF_HUGE", f64::from(f32::MAX) / 4.0),
        ("SERIES_BELOW", SERIES_BELOW),
        ("SQRT_2", SQRT_2),
        ("LOG2_E", LOG2_E),
        ("LN_2", LN_2),
        ("LN_2_HIGH", ln_2_high),
        ("LN_2_LOW", LN_2 - ln_2_high),
        ("FRAC_PI_2", FRAC_PI_2),
        ("FRAC_PI_2_LOW", FRAC_PI_2 - f64::from(FRAC_PI_2 as f32)),
    ];
    let series = [
        ("ln", SINGLE.ln),
        ("exp", SINGLE.exp),
        ("sin", SINGLE.sin),
        ("cos", SINGLE.cos),
        ("test", &TEST_SERIES),
    ];

    let mut lines = Vec::new();
    lines
        .extend(counts.into_iter().chain(streams).map(|(name, n)| format!("const {name} = {n}u;")));
    lines.extend(
        vectors.map(|(name, [a, b, c, d])| format!("const {name} = vec4u({a}, {b}, {c}, {d});")),
    );
    lines.extend(bits.map(|(name, x)| format!("const {name} = {}i;", x.to_bits())));
    lines.extend(reals.map(|(name, x)| format!("const {name} = {};", literal(x))));
    lines.extend(series.map(|(name, coefficients)| {
        format!("fn {name}_series(x: f32) -> f32 {{ return {}; }}", horner(coefficients))
    }));
    lines.extend(FILES.map(String::from));
    lines.join("\n")
}

fn literal(x: f64) -> String {
    format!("{:e}f", x as f32)
}

/// Σ coefficients[i] · xⁱ.
fn horner(coefficients: &[f64]) -> String {
    let terms = coefficients.iter().rev().map(|&coefficient| literal(coefficient));
    terms.reduce(|higher, term| format!("fma({higher}, x, {term})")).unwrap_or_default()
}

/// The shader, compiled for one device.
#[derive(Debug)]
pub struct Pipelines {
    pub layout: wgpu::BindGroupLayout,
    passes: [wgpu::ComputePipeline; ENTRY_POINTS.len()],
    /// The most workgroups on one axis of a grid.
    grid_limit: u32,
}

impl Pipelines {
    pub fn new(device: &wgpu::Device, source: &str) -> Self {
        use wgpu::BufferBindingType::{Storage, Uniform};
        let label = Some("elliptope");
        let [read, write] = [true, false].map(|read_only| Storage { read_only });
        let entries: Vec<_> = (0..)
            .zip([Uniform, read, write, write, write])
            .map(|(binding, ty)| wgpu::BindGroupLayoutEntry {
                binding,
                visibility: wgpu::ShaderStages::COMPUTE,
                ty: wgpu::BindingType::Buffer {
                    ty,
                    has_dynamic_offset: false,
                    min_binding_size: None,
                },
                count: None,
            })
            .collect();
        let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor {
            label,
            entries: &entries,
        });
        let pipeline_layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            label,
            bind_group_layouts: &[Some(&layout)],
            immediate_size: 0,
        });
        let source = wgpu::ShaderSource::Wgsl(source.into());
        // wgpu would add a counter to every loop, which keeps drivers from unrolling ChaCha.
        let checks = wgpu::ShaderRuntimeChecks { force_loop_bounding: false, ..Default::default() };
        // SAFETY: every loop in the shader counts, in fixed steps above 0, to a bound that it never
        // changes, or clears one bit of a word at each turn.
        let module = unsafe {
            device.create_shader_module_trusted(
                wgpu::ShaderModuleDescriptor { label, source },
                checks,
            )
        };
        // A workgroup reads only what it has written.
        let options = wgpu::PipelineCompilationOptions {
            zero_initialize_workgroup_memory: false,
            ..Default::default()
        };
        let passes = ENTRY_POINTS.map(|name| {
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: Some(name),
                layout: Some(&pipeline_layout),
                module: &module,
                entry_point: Some(name),
                compilation_options: options.clone(),
                cache: None,
            })
        });
        Self { layout, passes, grid_limit: device.limits().max_compute_workgroups_per_dimension }
    }

    /// Starts at least so many workgroups, and returns how many.
    pub fn dispatch(&self, encoder: &mut wgpu::ComputePass, pass: Pass, workgroups: u32) -> u32 {
        let height = workgroups.div_ceil(self.grid_limit);
        let width = workgroups.div_ceil(height);
        encoder.set_pipeline(&self.passes[pass as usize]);
        encoder.dispatch_workgroups(width, height, 1);
        width * height
    }
}

#[cfg(test)]
mod tests {
    use naga::back::{hlsl, msl};
    use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

    fn parsed() -> (naga::Module, ModuleInfo) {
        let module = naga::front::wgsl::parse_str(&super::source(4096)).unwrap();
        let info = Validator::new(ValidationFlags::all(), Capabilities::empty()).validate(&module);
        (module, info.unwrap())
    }

    #[test]
    fn it_translates_for_metal() {
        let (module, info) = parsed();
        let options = msl::Options { lang_version: (2, 0), ..Default::default() };
        let (_, written) =
            msl::write_string(&module, &info, &options, &Default::default()).unwrap();
        let names: Vec<String> =
            written.entry_point_names.into_iter().map(Result::unwrap).collect();
        assert_eq!(names.len(), super::ENTRY_POINTS.len());
    }

    /// HLSL has no such builtin. wgpu passes it as constants, which naga puts in only where an entry
    /// point reads it.
    #[test]
    fn on_dx12_every_entry_point_reads_the_size_of_its_grid() {
        let ((module, info), mut text) = (parsed(), String::new());
        let options = hlsl::Options {
            special_constants_binding: Some(Default::default()),
            ..Default::default()
        };
        hlsl::Writer::new(&mut text, &options, &Default::default())
            .write(&module, &info, None)
            .unwrap();
        let entry_points = text.split("[numthreads").skip(1);
        let reading = entry_points.filter(|body| body.contains("uint3(_NagaConstants."));
        assert_eq!(reading.count(), super::ENTRY_POINTS.len());
    }

    /// A software adapter computes these far better than hardware has to, and so would hide them.
    #[test]
    fn no_loosely_specified_function_is_called() {
        let source = super::source(1);
        let is_name = |c: char| c.is_alphanumeric() || c == '_';
        let called = source.split('(').filter_map(|before| before.rsplit(|c| !is_name(c)).next());
        let loose = ["log", "log2", "exp", "exp2", "pow", "sin", "cos", "tan", "ldexp", "frexp"];
        assert_eq!(called.filter(|name| loose.contains(name)).collect::<Vec<_>>(), [""; 0]);
    }
}
