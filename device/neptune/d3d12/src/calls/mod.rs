//! The methods and functions that take effect at once.
//!
//! | Module | Job |
//! |---|---|
//! | `dispatch` | Decodes a call, finds its handler, and replies |
//! | `devices`, `features` | Devices, and what they can do |
//! | `resources`, `layouts` | Heaps and resources, and their sizes |
//! | `descriptors` | Descriptor heaps, and writing descriptors |
//! | `pipelines` | Root signatures, pipelines, and the layouts of queries and indirect commands |
//! | `lists` | Command lists, and the calls that they cannot store as they came |
//! | `queues` | Queues and fences |
//! | `private_data` | What a program keeps with an object |
//! | `handler` | What all of those implement |

mod descriptors;
mod devices;
mod dispatch;
mod features;
mod handler;
mod layouts;
mod lists;
mod pipelines;
mod private_data;
mod queues;
mod resources;

pub(crate) use dispatch::dispatch;
