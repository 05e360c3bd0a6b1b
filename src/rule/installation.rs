use super::SystemKeys;

/// What a rule's meaning depends on, besides its spec.
#[derive(Clone, Debug, Default)]
pub struct Installation {
    /// The operator's own namespace.
    pub namespace: String,
    pub system_keys: SystemKeys,
    /// `None` is no limit.
    pub tenant_memory: Option<TenantMemory>,
    /// The change log has old and new values.
    pub logs_values: bool,
}

/// In MiB.
#[derive(Clone, Copy, Debug)]
pub struct TenantMemory {
    pub each: u32,
    pub total: u32,
}

impl TenantMemory {
    /// It leaves room for the rest under the chart's limit of 256 MiB.
    pub const DEFAULT: Self = Self { each: 32, total: 96 };
}
