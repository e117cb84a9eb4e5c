//! The extension module `dmcseg._core`: conversion, the GIL and errors. The logic is in `dmcseg-core`.

mod convert;
mod search;
mod voxels;

use pyo3::prelude::*;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("INSTRUCTION_SET", dmcseg_core::Workers::instruction_set())?;
    module.add("MARGIN_STEPS", dmcseg_core::gaussian::MARGIN_STEPS)?;
    module.add("MAX_CLASSES", dmcseg_core::gaussian::MAX_CLASSES)?;
    module.add("OUTSIDE", dmcseg_core::OUTSIDE)?;
    module.add_function(wrap_pyfunction!(convert::available_threads, module)?)?;
    search::register(module)?;
    voxels::register(module)
}
