-- The tables of an npusim record that we read, each with all of its known columns. A record has no InstrTypes.
CREATE TABLE KernelInfo (KernelInfoAttr VARCHAR(20), KernelInfoVal);
CREATE TABLE ExecutedInstructions (
    ExecInstrId, SourceInstrAddr, ExecInstrTickStart, ExecInstrTickEnd, ExecInstrName, ExecInstrParams, InstrTypeId,
    ExecInstrCoreId, CoreTypeId, ExtendParams, SourceInstrEncoding, ExecInstrIsWait, ExecInstrIsSynchronization,
    ExecInstrIsDurationExcluded, ExecInstrVfClass, ExecInstrVfSimtClass
);
CREATE TABLE DispatchTime (ExecInstrId, DispatchTimeTick);
CREATE TABLE ICacheEvents (
    ICacheEventId, CoreId, CoreTypeId, EventTimeTick, SourceInstrAddr, EventSize, HitStatus, ICacheEventType
);
CREATE TABLE ICacheRefillEvents (
    EventId, SourceInstrAddr, ICacheEventType, CacheLineSize, CoreId, CoreTypeId, EventBeginTick, EventEndTick
);
CREATE TABLE QueueFullEvents (EventId, ExecInstrId, CoreId, CoreTypeId, EventBeginTick, EventEndTick);
