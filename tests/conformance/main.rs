//! Checks the call description against what we did not write: upstream's vectors and registry, and
//! the headers of DXVK and vkd3d.

mod headers;
mod registry;
mod vectors;

use despina_idl::model::Family;

/// A name without what differs between Direct3D's spelling and ours.
fn letters(name: &str) -> String {
    let prefixes = [
        "ID3D11", "ID3D10", "ID3D12", "ID3D", "D3D11_", "D3D12_", "D3d12", "D3D_", "DXGI_",
    ];
    let name = prefixes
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
        "kind" => "type".to_owned(),
        other => other.to_owned(),
    }
}

/// Which API one of Direct3D's names belongs to.
fn family_of(name: &str) -> Family {
    if name.contains("D3D12") {
        Family::D3d12
    } else {
        Family::D3d11
    }
}

/// These are the arms of a union that has no name of its own in C.
const ANONYMOUS_STRUCTS: [&str; 2] = ["IndirectConstants", "IndirectCounter"];
