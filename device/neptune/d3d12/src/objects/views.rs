//! Checks the descriptions of views against their resources. The library gives Vulkan whatever range
//! it is told.

use std::sync::{Arc, Weak};

use despina_ring::{CallError, require};
use despina_wire::neptune::d3d12::{
    BufferViewFlags, D3d12DepthStencilViewDesc, D3d12RenderTargetViewDesc,
    D3d12ShaderResourceViewDesc, D3d12SrvDimension, D3d12UavDimension,
    D3d12UnorderedAccessViewDesc, DsvRange, ResourceFlags, RtvRange, SrvRange, Tex1dArrayRtv,
    Tex2dArrayRtv, Tex2dmsArraySrv, UavRange,
};
use despina_wire::neptune::types::{DsvDimension, Format, ResourceDimension, RtvDimension};

use super::resource::Resource;
use super::shape::{Shape, depth_format};

/// In place of a count: all that are left.
const THE_REST: u32 = u32::MAX;

const CUBE_FACES: u32 = 6;

const UNKNOWN_DIMENSION: CallError = CallError::Unmet("the view's dimension is one that we have");

/// The kinds of texture that a view's dimension can ask for.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Line,
    Flat,
    Multisampled,
    Volume,
}

fn kind_of(shape: &Shape) -> Option<Kind> {
    match shape.dimension {
        ResourceDimension::TEXTURE1D => Some(Kind::Line),
        ResourceDimension::TEXTURE2D if shape.samples() == 1 => Some(Kind::Flat),
        ResourceDimension::TEXTURE2D => Some(Kind::Multisampled),
        ResourceDimension::TEXTURE3D => Some(Kind::Volume),
        _ => None,
    }
}

/// The part of a texture that a view asks for. The library cuts a count of layers down itself.
#[derive(Clone, Copy)]
struct Window {
    kind: Kind,
    first_level: u32,
    levels: u32,
    first_layer: u32,
    layers: u32,
    plane: u32,
}

impl Window {
    /// The first layer of one level.
    fn level(kind: Kind, first_level: u32) -> Self {
        Self {
            kind,
            first_level,
            levels: 1,
            first_layer: 0,
            layers: 1,
            plane: 0,
        }
    }

    fn array(kind: Kind, range: Tex1dArrayRtv) -> Self {
        Self::level(kind, range.mip_slice).with_layers(range.first_array_slice, range.array_size)
    }

    fn plane_array(range: Tex2dArrayRtv) -> Self {
        Self::level(Kind::Flat, range.mip_slice)
            .with_layers(range.first_array_slice, range.array_size)
            .in_plane(range.plane_slice)
    }

    fn multisampled(range: Tex2dmsArraySrv) -> Self {
        Self::level(Kind::Multisampled, 0).with_layers(range.first_array_slice, range.array_size)
    }

    /// What a view with no description has: every layer of the first level.
    fn whole(shape: &Shape) -> Self {
        Self::level(kind_of(shape).unwrap_or(Kind::Flat), 0).with_layers(0, THE_REST)
    }

    fn with_layers(self, first_layer: u32, layers: u32) -> Self {
        Self {
            first_layer,
            layers,
            ..self
        }
    }

    fn in_plane(self, plane: u32) -> Self {
        Self { plane, ..self }
    }

    /// Returns how many layers, or slices of a volume, there are from the first on.
    fn check(&self, shape: &Shape) -> Result<u32, CallError> {
        // A texture with one sample can also be viewed as a multisampled one.
        let is_of_kind = kind_of(shape) == Some(self.kind)
            || (self.kind == Kind::Multisampled && kind_of(shape) == Some(Kind::Flat));
        require(is_of_kind, "the view has its resource's dimension")?;

        let levels_left = shape.levels().saturating_sub(self.first_level);
        let has_levels = (1..=levels_left).contains(&self.levels) || self.levels == THE_REST;
        let [.., slices] = shape.level_extent(self.first_level);
        let layers_left = (shape.layers() * slices).saturating_sub(self.first_layer);
        let has_plane = self.plane <= u32::from(shape.has_stencil());
        require(
            levels_left > 0 && has_levels && layers_left > 0 && self.layers > 0 && has_plane,
            "the view is within its texture",
        )?;
        Ok(layers_left)
    }
}

/// The format that a view has, which `UNKNOWN` leaves to the texture.
fn check_format(shape: &Shape, format: Format) -> Result<Format, CallError> {
    let format = if format == Format::UNKNOWN {
        shape.format
    } else {
        format
    };
    let is_compatible = if shape.is_depth() {
        depth_format(format) == depth_format(shape.format)
    } else {
        format.packing() == Some(shape.packing) && !format.is_depth()
    };
    require(is_compatible, "the view's format suits its texture")?;
    Ok(format)
}

/// Checks a view of a buffer. `$range` is either kind's description.
macro_rules! check_elements {
    ($shape:expr, $format:expr, $range:expr) => {
        element_size($format, $range.structure_byte_stride, $range.flags).and_then(|size| {
            let offset = $range.first_element.saturating_mul(size);
            let length = u64::from($range.num_elements) * size;
            require(
                length != 0 && $shape.has_bytes(offset, length),
                "the view is within its buffer",
            )
        })
    };
}

fn element_size(format: Format, stride: u32, flags: BufferViewFlags) -> Result<u64, CallError> {
    let size = match format.packing() {
        None if format == Format::UNKNOWN && stride.is_multiple_of(4) => stride,
        Some(packing) if packing.block_width == 1 && !format.is_depth() => packing.block_bytes,
        _ => 0,
    };
    let is_raw = flags.contains(BufferViewFlags::RAW);
    require(
        size != 0 && (size == 4 || !is_raw),
        "the elements have a format or a stride",
    )?;
    Ok(size.into())
}

pub(crate) fn check_shader_resource(
    shape: &Shape,
    desc: Option<&D3d12ShaderResourceViewDesc>,
) -> Result<(), CallError> {
    use D3d12SrvDimension as Dimension;

    let is_allowed =
        shape.is_buffer() || !shape.flags.contains(ResourceFlags::DENY_SHADER_RESOURCE);
    require(is_allowed, "shaders may read the resource")?;
    let Some(desc) = desc else {
        return Window::whole(shape).check(shape).map(drop);
    };

    let kind = match desc.view_dimension {
        Dimension::TEXTURE1D | Dimension::TEXTURE1DARRAY => Kind::Line,
        Dimension::TEXTURE3D => Kind::Volume,
        _ => Kind::Flat,
    };
    let levels = |first, levels| Window {
        levels,
        ..Window::level(kind, first)
    };
    let window = match desc.range {
        SrvRange::Buffer(range) => return check_elements!(shape, desc.format, range),
        SrvRange::Mips(range) => levels(range.most_detailed_mip, range.mip_levels),
        SrvRange::Array(range) => levels(range.most_detailed_mip, range.mip_levels)
            .with_layers(range.first_array_slice, range.array_size),
        SrvRange::Plane(range) => {
            levels(range.most_detailed_mip, range.mip_levels).in_plane(range.plane_slice)
        }
        SrvRange::PlaneArray(range) => levels(range.most_detailed_mip, range.mip_levels)
            .with_layers(range.first_array_slice, range.array_size)
            .in_plane(range.plane_slice),
        SrvRange::Multisampled(_) => Window::level(Kind::Multisampled, 0),
        SrvRange::MultisampledArray(range) => Window::multisampled(range),
        SrvRange::AccelerationStructure(_) | SrvRange::None => return Err(UNKNOWN_DIMENSION),
    };
    check_format(shape, desc.format)?;
    let layers_left = window.check(shape)?;

    if matches!(
        desc.view_dimension,
        Dimension::TEXTURECUBE | Dimension::TEXTURECUBEARRAY
    ) {
        let cubes = if window.layers == THE_REST {
            1
        } else {
            window.layers
        };
        require(
            shape.width == u64::from(shape.height) && cubes <= layers_left / CUBE_FACES,
            "the texture has that many cubes",
        )?;
    }
    Ok(())
}

/// An unordered access view. A command list keeps the view that it is to clear.
pub(crate) struct UnorderedView {
    pub(crate) resource: Weak<Resource>,
    pub(super) counter: Option<Weak<Resource>>,
    pub(crate) desc: Option<D3d12UnorderedAccessViewDesc>,
}

impl UnorderedView {
    pub(crate) fn new(
        resource: &Arc<Resource>,
        counter: Option<&Arc<Resource>>,
        desc: Option<D3d12UnorderedAccessViewDesc>,
    ) -> Result<Self, CallError> {
        check_unordered(&resource.shape, desc.as_ref())?;
        if let Some(counter) = counter {
            let Some(UavRange::Buffer(range)) = desc.map(|desc| desc.range) else {
                return Err(CallError::Unmet("only a view of a buffer has a counter"));
            };
            let offset = range.counter_offset_in_bytes;
            require(
                offset.is_multiple_of(4) && counter.shape.has_bytes(offset, 4),
                "the counter is within its buffer",
            )?;
        }
        Ok(Self {
            resource: resource.for_view(),
            counter: counter.map(Resource::for_view),
            desc,
        })
    }
}

fn check_unordered(
    shape: &Shape,
    desc: Option<&D3d12UnorderedAccessViewDesc>,
) -> Result<(), CallError> {
    let is_allowed =
        shape.is_buffer() || shape.flags.contains(ResourceFlags::ALLOW_UNORDERED_ACCESS);
    require(is_allowed, "the resource allows unordered access")?;
    let Some(desc) = desc else {
        return Window::whole(shape).check(shape).map(drop);
    };
    let window = match desc.range {
        UavRange::Buffer(range) => return check_elements!(shape, desc.format, range),
        UavRange::Mip(level) => Window::level(Kind::Line, level),
        UavRange::Array(range) if desc.view_dimension == D3d12UavDimension::TEXTURE3D => {
            Window::array(Kind::Volume, range)
        }
        UavRange::Array(range) => Window::array(Kind::Line, range),
        UavRange::Plane(range) => {
            Window::level(Kind::Flat, range.mip_slice).in_plane(range.plane_slice)
        }
        UavRange::PlaneArray(range) => Window::plane_array(range),
        _ => return Err(UNKNOWN_DIMENSION),
    };
    check_format(shape, desc.format)?;
    window.check(shape).map(drop)
}

/// A render target view or a depth-stencil view. The library gets one each time that it is used.
pub(crate) struct TargetView {
    pub(crate) resource: Weak<Resource>,
    pub(crate) width: u32,
    pub(crate) height: u32,
    pub(crate) samples: u32,
    format: Format,
    window: Window,
    /// A depth-stencil view's.
    flags: u32,
}

impl TargetView {
    pub(crate) fn of_color(
        resource: &Arc<Resource>,
        desc: Option<&D3d12RenderTargetViewDesc>,
    ) -> Result<Self, CallError> {
        let is_allowed = resource
            .shape
            .flags
            .contains(ResourceFlags::ALLOW_RENDER_TARGET);
        require(is_allowed, "the resource allows rendering")?;
        let Some(desc) = desc else {
            return Self::new(resource, Format::UNKNOWN, Window::whole(&resource.shape), 0);
        };
        let window = match desc.range {
            RtvRange::Mip(level) => Window::level(Kind::Line, level),
            RtvRange::Array(range) if desc.view_dimension == RtvDimension::TEXTURE3D => {
                Window::array(Kind::Volume, range)
            }
            RtvRange::Array(range) => Window::array(Kind::Line, range),
            RtvRange::Plane(range) => Window::level(Kind::Flat, range.mip_slice),
            RtvRange::PlaneArray(range) => Window::plane_array(range),
            RtvRange::Multisampled(_) => Window::level(Kind::Multisampled, 0),
            RtvRange::MultisampledArray(range) => Window::multisampled(range),
            RtvRange::Buffer(_) | RtvRange::None => return Err(UNKNOWN_DIMENSION),
        };
        Self::new(resource, desc.format, window, 0)
    }

    pub(crate) fn of_depth(
        resource: &Arc<Resource>,
        desc: Option<&D3d12DepthStencilViewDesc>,
    ) -> Result<Self, CallError> {
        let shape = &resource.shape;
        require(
            shape.flags.contains(ResourceFlags::ALLOW_DEPTH_STENCIL),
            "the resource is a depth buffer",
        )?;
        // Each family has only one format for depth.
        let format = depth_format(shape.format).unwrap_or_default();
        let Some(desc) = desc else {
            return Self::new(resource, format, Window::whole(shape), 0);
        };
        let kind = match desc.view_dimension {
            DsvDimension::TEXTURE1D | DsvDimension::TEXTURE1DARRAY => Kind::Line,
            _ => Kind::Flat,
        };
        let window = match desc.range {
            DsvRange::Mip(level) => Window::level(kind, level),
            DsvRange::Array(range) => Window::array(kind, range),
            DsvRange::Multisampled(_) => Window::level(Kind::Multisampled, 0),
            DsvRange::MultisampledArray(range) => Window::multisampled(range),
            DsvRange::None => return Err(UNKNOWN_DIMENSION),
        };
        Self::new(resource, format, window, desc.flags)
    }

    fn new(
        resource: &Arc<Resource>,
        format: Format,
        mut window: Window,
        flags: u32,
    ) -> Result<Self, CallError> {
        let shape = &resource.shape;
        // Programs name either dimension for a flat target, whatever its samples.
        if matches!(window.kind, Kind::Flat | Kind::Multisampled)
            && shape.dimension == ResourceDimension::TEXTURE2D
        {
            window.kind = Window::whole(shape).kind;
        }
        window.layers = window.layers.min(window.check(shape)?);
        let [width, height, _] = shape.level_extent(window.first_level);
        Ok(Self {
            resource: Arc::downgrade(resource),
            width,
            height,
            samples: shape.samples(),
            format: check_format(shape, format)?,
            window,
            flags,
        })
    }

    /// The view is always described as an array. The library would take any other for all layers.
    fn layers(&self) -> Tex1dArrayRtv {
        Tex1dArrayRtv {
            mip_slice: self.window.first_level,
            first_array_slice: self.window.first_layer,
            array_size: self.window.layers,
        }
    }

    pub(crate) fn color_desc(&self) -> D3d12RenderTargetViewDesc {
        let Tex1dArrayRtv {
            mip_slice,
            first_array_slice,
            array_size,
        } = self.layers();
        let (view_dimension, range) = match self.window.kind {
            Kind::Line => (RtvDimension::TEXTURE1DARRAY, RtvRange::Array(self.layers())),
            Kind::Volume => (RtvDimension::TEXTURE3D, RtvRange::Array(self.layers())),
            Kind::Flat => {
                let range = Tex2dArrayRtv {
                    mip_slice,
                    first_array_slice,
                    array_size,
                    plane_slice: 0,
                };
                (RtvDimension::TEXTURE2DARRAY, RtvRange::PlaneArray(range))
            }
            Kind::Multisampled => {
                let range = Tex2dmsArraySrv {
                    first_array_slice,
                    array_size,
                };
                (
                    RtvDimension::TEXTURE2DMSARRAY,
                    RtvRange::MultisampledArray(range),
                )
            }
        };
        D3d12RenderTargetViewDesc {
            format: self.format,
            view_dimension,
            range,
        }
    }

    pub(crate) fn depth_desc(&self) -> D3d12DepthStencilViewDesc {
        let Tex1dArrayRtv {
            first_array_slice,
            array_size,
            ..
        } = self.layers();
        let (view_dimension, range) = match self.window.kind {
            Kind::Line => (DsvDimension::TEXTURE1DARRAY, DsvRange::Array(self.layers())),
            Kind::Flat | Kind::Volume => {
                (DsvDimension::TEXTURE2DARRAY, DsvRange::Array(self.layers()))
            }
            Kind::Multisampled => {
                let range = Tex2dmsArraySrv {
                    first_array_slice,
                    array_size,
                };
                (
                    DsvDimension::TEXTURE2DMSARRAY,
                    DsvRange::MultisampledArray(range),
                )
            }
        };
        D3d12DepthStencilViewDesc {
            format: self.format,
            view_dimension,
            flags: self.flags,
            range,
        }
    }
}
