#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    NotFound,
    /// A precondition has failed, or an apply without force would change someone else's field.
    Conflict,
    OtherUid,
    /// An apply would leave `null` where someone manages a map.
    EmptiedMap,
}

impl Refusal {
    pub fn code(self) -> u16 {
        match self {
            Self::NotFound => 404,
            Self::Conflict => 409,
            Self::OtherUid | Self::EmptiedMap => 422,
        }
    }
}
