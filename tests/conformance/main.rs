//! Checks the call description against what we did not write: upstream's vectors and registry, and
//! DXVK's headers.

mod headers;
mod registry;
mod vectors;

/// A name without what differs between Direct3D's spelling and ours.
fn letters(name: &str) -> String {
    let name = ["ID3D11", "ID3D10", "ID3D", "D3D11_", "D3D_", "DXGI_"]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(name);
    let name = name
        .strip_prefix("IDXGI")
        .map_or(name.to_owned(), |rest| format!("dxgi{rest}"));
    match name.to_lowercase().replace('_', "").as_str() {
        "iunknown" => "unknown".to_owned(),
        "box" => "region".to_owned(),
        "queryvideomemoryinfo" => "videomemoryinfo".to_owned(),
        other => other.to_owned(),
    }
}
