"""Word lists. They settle what grammar cannot: "moved to Lyon" is a home, "moved to Linux" is not."""


def _names(listing: str) -> frozenset[str]:
    return frozenset(name.replace("_", " ") for name in listing.split())


PLACES = _names("""
    argentina australia austria belgium brazil canada chile china colombia denmark egypt england estonia
    finland france germany ghana greece hungary iceland india indonesia ireland israel italy japan kenya
    korea malaysia mexico morocco netherlands new_zealand nigeria norway pakistan peru philippines poland
    portugal romania russia scotland singapore south_africa spain sweden switzerland taiwan thailand turkey
    uk ukraine usa vietnam wales arizona california colorado florida georgia illinois michigan ohio oregon
    texas virginia ontario amsterdam athens atlanta auckland austin bangalore bangkok barcelona beijing
    berlin bogota boston bristol brooklyn brussels budapest buenos_aires cairo cape_town chicago copenhagen
    dallas delhi denver dubai dublin edinburgh frankfurt geneva glasgow hamburg helsinki hong_kong houston
    istanbul jakarta krakow kyiv kyoto lagos leeds lisbon london los_angeles lyon madrid manchester manila
    melbourne miami milan montreal moscow mumbai munich nairobi nashville new_york nyc osaka oslo ottawa
    paris philadelphia portland porto prague riga rome rotterdam san_diego san_francisco santiago seattle
    seoul shanghai stockholm sydney taipei tallinn tokyo toronto valencia vancouver vienna warsaw washington
    wellington zurich
""")

TOOLS = _names("""
    android angular arch aws azure chrome cloudflare debian discord django docker emacs excel fedora figma
    firefox gcp git github gitlab gmail go hetzner ios iphone java jira kafka kotlin kubernetes linux mac
    macos mongodb mysql neovim notion obsidian outlook postgres postgresql python react redis rust slack
    spotify sqlite svelte swift teams typescript ubuntu vim vs_code vscode vue windows wordpress
""")

OCCUPATIONS = _names("""
    accountant actuary administrator adviser advisor analyst architect assistant attorney auditor baker
    banker barber barista bartender biologist bookkeeper builder butcher carpenter cashier ceo cfo chef
    chemist cleaner clerk consultant contractor coordinator copywriter counsellor counselor cto dentist
    designer dev developer dietitian director doctor driver economist editor electrician engineer executive
    farmer firefighter florist geologist hairdresser illustrator instructor interpreter journalist lawyer
    lecturer librarian manager marketer mechanic midwife nurse officer optician paralegal paramedic
    pharmacist physician physicist physiotherapist pilot plumber postdoc professor programmer psychiatrist
    psychologist realtor receptionist recruiter researcher salesperson scientist secretary solicitor
    specialist statistician surgeon teacher technician therapist translator vet veterinarian waiter waitress
    welder worker
""")

RELATIONS = _names("""
    aunt boss boyfriend brother child children colleague cousin coworker dad daughter ex family father
    fiance fiancee friend friends girlfriend grandfather grandma grandmother grandpa grandparents husband
    kid kids manager mom mother mum neighbor neighbour nephew niece parents partner roommate sister son
    uncle wife
""")

ENGLISH = _names("""
    about after all and any are at be because been but by bye can cool could did does dont for from get good
    got great had has have he hello her here hey hi his how i if ill im is it its ive just know like more
    much my nice not now of ok okay or our please really right see she should some sounds sure tell than
    thank thanks that thats the their them then there they think this to too up very we were what whats when
    where which who why with would wow yeah yes you your youre
    absolutely agreed amazing awesome busy definitely enough exactly fair fascinating fine goodbye helpful
    indeed interesting later makes morning nothing perfect pretty quite sense soon sorry today true well
""")

NOT_ENGLISH = _names("""
    je suis jai mon ma mes le la les des une est et pas nous vous dans avec pour que qui ich bin habe mein
    meine und ist nicht das der ein eine wir mit yo soy tengo mi el los las una es y en con por para vivo
    estoy de del eu sou tenho meu minha não em uma sono ho il mio mia che di ik ben heb mijn het een niet
    jag är och har min jestem mam nie się saya aku dan yang ve bir tôi là
""")
