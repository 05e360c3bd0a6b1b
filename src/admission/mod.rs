//! The mutating webhook. Every replica answers it, from a view of the rules that it guards.
//!
//! | A review | Job |
//! |---|---|
//! | `server`, `call` | TLS, the token, the limits on a request, and what its path asks for. |
//! | `review` | From an `AdmissionReview` to its answer. |
//! | `catch_up`, `freshness` | Wait for a source that was created an instant earlier, and for the latest rules. |
//! | `mutation`, `round` | Has each rule plan the object, and amends it. No I/O. |
//! | `wipe` | Which of the keys that an update takes away come back. |
//! | `defaulting` | Where a label would change what the API server makes of a new object. |
//! | `marks` | Shows each rule only the other rules that it has to do with. |
//! | `draft`, `managed_fields`, `document` | The object as it is amended. |
//!
//! | The registration | Job |
//! |---|---|
//! | `keeper` | Keeps the Secret and the `MutatingWebhookConfiguration` as they should be. |
//! | `credentials`, `rotation` | The certificate and the token, and how they change without a failed call. |
//! | `needs` | Which requests each rule needs to see. |
//! | `configuration`, `namespaces`, `fail_closed` | The webhooks that bring those, in few calls. |
//! | `probe` | Whether the API server reaches the webhook. |

mod call;
mod catch_up;
mod configuration;
mod credentials;
mod defaulting;
mod document;
mod draft;
mod endpoint;
mod fail_closed;
mod freshness;
mod keeper;
mod kept;
mod managed_fields;
mod marks;
mod mutation;
mod namespaces;
mod needs;
mod probe;
mod review;
mod rotation;
mod round;
mod server;
mod wipe;

#[cfg(test)]
pub use call::Call;
pub use endpoint::Endpoint;
pub use keeper::Keeper;
pub use review::Reviewer;
pub use rotation::Rotation;
pub use server::Server;
